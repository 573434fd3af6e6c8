"""The `info` of a vector environment. Beside each key, `_key` says which games have it, as in Gymnasium's own."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine.episodes import FIRST_WINNER, ILLEGAL
from .learner_games import LearnerGames, Step

Info = dict[str, Any]


def _present(columns: Info, where: np.ndarray) -> Info:
    return {**columns, **{f"_{key}": where.copy() for key in columns}}


def step_info(masks: np.ndarray, seats: np.ndarray, illegal: np.ndarray, where: np.ndarray) -> Info:
    return _present({"action_mask": masks, "seat": seats, "illegal_action": illegal}, where)


def results(games: LearnerGames, step: Step | None, seats: np.ndarray, where: np.ndarray) -> Info:
    """Who has won each game that `step` ended, with the learners in `seats`. Without a step, nobody has."""
    winners, is_success = np.zeros((games.size, games.rules.players), bool), np.zeros(games.size, bool)
    if step and np.count_nonzero(won := step.events[FIRST_WINNER:]):
        sides, rows = np.divmod(np.flatnonzero(won), games.size)
        winners[rows], is_success[rows] = games.winners_by_side[sides], seats[rows] % games.rules.sides == sides
    return _present({"winners": winners, "is_success": is_success}, where)


def final_info(games: LearnerGames, step: Step, seats: np.ndarray, ended: np.ndarray, with_mask: bool) -> Info:
    """The last observation and info of each episode that has `ended` and given way to another in the same step."""
    rows, masks = np.flatnonzero(ended), step.masks.copy()
    observations: Any = np.zeros(step.observations.shape, np.float32)
    masks[rows], observations[rows] = games.final_masks[rows], games.final_observations(rows)
    if with_mask:
        observations = {"observation": observations, "action_mask": masks.copy()}
    info = step_info(masks, seats, step.events[ILLEGAL], ended) | results(games, step, seats, ended)
    return _present({"final_obs": observations, "final_info": info}, ended)
