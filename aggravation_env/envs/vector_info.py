"""The `info` of a vector environment. Beside each key, `_key` says which games have it, as in Gymnasium's own."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine.episodes import FIRST_WINNER, GAME_OVER, ILLEGAL
from ..engine.layout import NOBODY
from .learner_games import LearnerGames, Step

Info = dict[str, Any]


def _present(columns: Info, where: np.ndarray) -> Info:
    return {**columns, **{f"_{key}": where.copy() for key in columns}}


def step_info(masks: np.ndarray, seats: np.ndarray, illegal: np.ndarray, where: np.ndarray) -> Info:
    return _present({"action_mask": masks, "seat": seats, "illegal_action": illegal}, where)


def _nobody_has_won(games: LearnerGames) -> Info:
    by_side = games.winners_by_side
    winners = (np.empty if by_side.dtype == object else np.zeros)((games.size, *by_side.shape[1:]), by_side.dtype)
    return {"winners": winners, "is_success": np.zeros(games.size, bool)}


def results_under_way(games: LearnerGames, where: np.ndarray) -> Info:
    """The results while no game is over. Only some versions give any."""
    return _present(_nobody_has_won(games), where) if games.version.always_results else {}


def results(games: LearnerGames, step: Step, seats: np.ndarray, where: np.ndarray) -> Info:
    """Who has won each game that is over, with the learners in `seats`. `where` are the games that have an info."""
    over = step.events[GAME_OVER]
    rows = np.flatnonzero(over)
    if not len(rows):
        return results_under_way(games, where)
    won = step.events[FIRST_WINNER:, rows]
    sides = np.where(won.any(axis=0), won.argmax(axis=0), NOBODY)
    columns = _nobody_has_won(games)
    columns["winners"][rows] = games.winners_by_side[sides]
    columns["is_success"][rows] = seats[rows] % games.rules.sides == sides
    return _present(columns, where if games.version.always_results else over)


def final_info(games: LearnerGames, step: Step, seats: np.ndarray, ended: np.ndarray, with_mask: bool) -> Info:
    """The last observation and info of each episode that has `ended` and given way to another in the same step."""
    rows = np.flatnonzero(ended)
    masks = step.masks.copy() if games.version.mask_at_end else np.zeros_like(step.masks)
    masks[rows] = games.final_masks[rows]
    last: Any = games.final_observations(rows)
    if games.version.numeric_info:
        observations: Any = np.zeros(step.observations.shape, np.float32)
        observations[rows] = last
        if with_mask:
            observations = {"observation": observations, "action_mask": masks.copy()}
    else:
        if with_mask:
            last = ({"observation": one, "action_mask": mask} for one, mask in zip(last, masks[rows], strict=True))
        observations = np.empty(games.size, object)
        observations[rows] = np.fromiter(last, object, len(rows))
    info = step_info(masks, seats, step.events[ILLEGAL], ended) | results(games, step, seats, ended)
    return _present({"final_obs": observations, "final_info": info}, ended)
