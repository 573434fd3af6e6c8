"""`grade`: rate a player by what its moves cost in a fixed set of positions, and write those positions for trainers."""

from __future__ import annotations

import dataclasses
import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from aggravation_env import (
    Board,
    InputError,
    LoadedPlayer,
    Rolls,
    Rules,
    Solution,
    States,
    ValuePlayer,
    load_player,
    play_games,
    player_names,
    rules_for,
    text,
)
from aggravation_env.formats.checkpoint import V1, V2
from aggravation_env.util.checks import flag, whole_number
from aggravation_env.util.files import PathLike, require_new, user_path, write_atomically
from aggravation_env.util.reporting import Reportable, progress_bar

from ..identity import require_one_player
from ..seeds import Purpose, derive_seed
from .replies import Replies, replies_so_far
from .scoring import require_values
from .statistics import Interval, cost_interval, share_interval

POSITIONS, MAX_POSITIONS = 1000, 100_000
KINDS = ("leaving Base", "hits", "stars", "the center", "Home", "other")
_V1_IS_UNBEATEN = Rules(players=2)  # under these rules champion-v2 does not beat champion-v1: see docs/baselines.md
_PLAYED_BY = "expert"
_AT_ONCE = 1000  # games that are played, and positions that are asked about
_ROUNDING = 1e-6  # a move that costs less is as good as the best


@dataclasses.dataclass(frozen=True)
class Figures:
    """How a player did in some positions: in all of a grade, or in those that offer one kind of move."""

    positions: int
    mean_regret: float
    interval: Interval
    best_share: float
    best_interval: Interval
    random_regret: float


@dataclasses.dataclass(frozen=True)
class GradeResult(Figures, Reportable):
    """What `grade` found. A move's regret is the chance of winning that it gives up against the judge's best move.

    Attributes:
        player: The graded player's name.
        judge: The name of the player whose values measured the regret.
        exact: Whether that is perfect play. Any other judge's values are estimates.
        rules: The rules.
        seed: The seed that was asked for.
        positions: How many positions were graded.
        mean_regret: The mean over them. Less is better.
        interval: Its 95% interval, for all the positions that such games bring.
        best_share: The share of its moves that were as good as the best.
        best_interval: The 95% interval for that.
        random_regret: The mean regret of choosing at random in the same positions, for scale.
        by_kind: The last six figures for the positions in which some legal move is of a kind: "leaving Base", "hits",
            "stars", "the center" or "Home". One position can have several kinds, and with none it is "other". A kind
            that no position has is left out.
        settings: The player's `settings`.
    """

    player: str
    judge: str
    exact: bool
    rules: Rules
    seed: int
    by_kind: dict[str, Figures]
    settings: dict[str, Any]


def grade(
    player: Any,
    rules: Rules | None = None,
    positions: int = POSITIONS,
    seed: int = 0,
    *,
    judge: Any = None,
    shuffle: bool = False,
    progress: bool = False,
) -> GradeResult:
    """Rate a player by its moves in fixed positions. That takes far fewer decisions than a win rate does.

    Each position is one decision with a choice, drawn from a game of its own among `expert` players.

    Args:
        player: Anything that `load_player` takes, but for a pool or a coalition.
        rules: The rules; by default those of `rules_for`.
        positions: How many positions, up to 100,000. A larger set begins with the smaller one.
        seed: Fixes the positions, and the player's random choices.
        judge: Any value player. By default "perfect" where the game is solved, and else the strongest network.
        shuffle: Show a `TextPlayer` the moves in a random order. Other players see no list, so nothing changes.
        progress: Show a progress bar on stderr.

    Raises:
        InputError: An argument is not as described, or the rules never offer a choice.
        PlayerError: A user's player failed or chose an illegal action.
    """
    graded = load_player(player, rules, seed=derive_seed(seed, Purpose.GRADED_CHOICES))  # a copy, which may be changed
    require_one_player(graded, "Grade one at a time")
    if flag("shuffle", shuffle) and isinstance(graded, text.LoadedTextPlayer):
        graded.shuffle = True
    exam, replies, before = _Exam.of(graded.rules, positions, seed, judge), Replies(), replies_so_far([graded])
    actions = _actions_of(graded, exam.states, progress)
    replies.add([graded], replies_so_far([graded]) - before)
    regrets = exam.regrets
    kinds = {kind: rows for kind, rows in zip(KINDS, exam.kinds().T, strict=True) if rows.any()}
    return GradeResult(
        player=graded.name,
        judge=exam.judge.name,
        exact=isinstance(exam.judge, Solution),
        rules=graded.rules,
        seed=int(seed),
        **vars(figures_of(regrets, actions)),
        by_kind={kind: figures_of(regrets[rows], actions[rows]) for kind, rows in kinds.items()},
        settings=replies.settings(graded),
    )


def write_positions(
    out: PathLike,
    rules: Rules | None = None,
    positions: int = POSITIONS,
    seed: int | None = None,
    *,
    judge: Any = None,
    shuffle: bool = False,
) -> None:
    """Write the positions of `grade` as JSON Lines, with their prompts and each move's value: rewards for a trainer.

    A line has "prompt"; "actions", "values" and "regrets", each with an entry for each move in the prompt's order;
    "kinds" and "judge"; and "rules", "marbles", "player" and "roll", which make the position again.

    Args:
        out: A new file.
        rules: The rules; by default those of the `judge`, or else four players.
        positions: As in `grade`.
        seed: Write the positions that `grade` tests with this seed. By default they are for training: other games'
            positions, less the 1,000 that `grade` tests by default.
        judge: As in `grade`.
        shuffle: List the moves in a random order, since models favour the first.

    Raises:
        InputError: An argument is not as described, or the rules never offer a choice.
        FileExistsError: `out` exists.
    """
    require_new(path := user_path(out, "out"))
    exam, lines = _Exam.of(rules or rules_for([judge]), positions, seed, judge), []
    for row, (values, regrets, kinds) in enumerate(zip(exam.values, exam.regrets, exam.kinds(), strict=True)):
        game = exam.states.game(row, seed=0)
        actions = [move.action for move in text.listed_moves(game, shuffle=shuffle)]
        line = {
            "prompt": text.prompt(game, shuffle=shuffle),
            "actions": actions,
            "values": values[actions].round(7).tolist(),
            "regrets": regrets[actions].round(7).tolist(),
            "kinds": list(itertools.compress(KINDS, kinds)),
            "judge": exam.judge.name,
            "rules": vars(game.rules),
            "marbles": game.marbles,
            "player": game.player,
            "roll": game.roll,
        }
        lines.append(json.dumps(line) + "\n")
    write_atomically(path, "".join(lines), replace=False)


def strongest_name(rules: Rules) -> str:
    """The strongest built-in player that values positions under `rules`."""
    champion = V1 if rules == _V1_IS_UNBEATEN else V2
    return next(name for name in ("perfect", champion, "race") if name in player_names(rules))


class _Exam(NamedTuple):
    """Positions, and the judge's value of each action in them: NaN where it is illegal."""

    states: States
    judge: ValuePlayer
    values: np.ndarray

    @classmethod
    def of(cls, rules: Rules, positions: int, seed: int | None, judge: Any) -> _Exam:
        states = decisions(rules, whole_number("positions", positions, 1, MAX_POSITIONS), seed)
        valuer = require_values(load_player(strongest_name(rules) if judge is None else judge, rules))
        return cls(states, valuer, valuer.action_values(states).astype(np.float64))

    @property
    def regrets(self) -> np.ndarray:
        regrets = np.nanmax(self.values, axis=1, keepdims=True) - self.values
        return np.where(regrets < _ROUNDING, 0.0, regrets)

    def kinds(self) -> np.ndarray:
        """bool [position, kind]: whether some legal move is of that one of `KINDS`."""
        board = Board(self.states.rules)
        parent, action, _ = self.states.successors()
        _, source, target, victim, _ = self.states[parent].moves(action)
        center = (source == board.center) | (target == board.center)
        star = (np.isin(source, board.stars_in_play) | np.isin(target, board.stars_in_play)) & ~center
        of_moves = np.column_stack([source == 0, victim >= 0, star, center, (target >= board.home) & ~center])
        found = np.zeros((len(self.states), len(KINDS) - 1), bool)
        np.logical_or.at(found, parent, of_moves)
        return np.column_stack([found, ~found.any(axis=1)])


def decisions(rules: Rules, count: int, seed: int | None) -> States:
    """One position with a choice from each of `count` games. So they are independent, as the intervals assume.

    Without a seed they are for training. In a small game, those of the default test come up under any seed.
    """
    held_out = set(_as_seen(decisions(rules, POSITIONS, 0))) if seed is None else set()
    stream = (0, Purpose.POSITIONS_TO_TRAIN_ON) if seed is None else (seed, Purpose.GRADED_POSITIONS)
    found: list[States] = []
    while sum(map(len, found)) < count:
        states = _one_from_each_game(rules, derive_seed(*stream, len(found)))
        found.append(states[np.array([seen not in held_out for seen in _as_seen(states)])] if held_out else states)
        if not len(found[-1]):
            raise InputError(f"The test has all the choices that {rules!r} offers. Use more marbles, or give a seed.")
    return States.concatenate(found)[:count]


def _as_seen(states: States) -> Iterator[bytes]:
    """Equal for positions that differ only in their colours."""
    return (row.tobytes() for row in states.observe("holes"))


def _one_from_each_game(rules: Rules, seed: int) -> States:
    seen, games = [], []

    def watch(rolls: Rolls) -> None:
        has_choice = rolls.states.action_masks().sum(axis=1) > 1
        seen.append(rolls.states[has_choice])
        games.append(rolls.game[has_choice])

    play_games(_PLAYED_BY, rules, _AT_ONCE, seed, watch=watch)
    game = np.concatenate(games)
    if not len(game):
        raise InputError(f"{rules!r} never offers a choice, so there is nothing to grade. Use more marbles.")
    choices = np.bincount(game, minlength=_AT_ONCE)
    drawn = np.cumsum(choices) - choices + (np.random.default_rng(seed).random(_AT_ONCE) * choices).astype(np.int64)
    return States.concatenate(seen)[np.argsort(game, kind="stable")[drawn[choices > 0]]]


def _actions_of(player: LoadedPlayer, states: States, progress: bool) -> np.ndarray:
    size, actions = player.batch_size if isinstance(player, text.LoadedTextPlayer) else _AT_ONCE, []
    with progress_bar("Grading", progress) as report:
        for start in range(0, len(states), size):
            report(start / len(states), f"position {start + 1:,} of {len(states):,}")
            actions.append(player.act(states[start : start + size]))
    return np.concatenate(actions)


def figures_of(regrets: np.ndarray, actions: np.ndarray) -> Figures:
    """From the regret of every action in some positions, and the one that was played in each."""
    played = regrets[np.arange(len(actions)), actions]
    count, best = len(played), int((played == 0).sum())
    of_random = float(np.nanmean(regrets, axis=1).mean())
    # The size of the mistakes that make up most of a random player's regret.
    blunder = float(np.nanmean(regrets**2, axis=1).mean()) / of_random if of_random else 1.0
    interval = cost_interval(played, blunder)
    return Figures(count, float(played.mean()), interval, best / count, share_interval(best, count), of_random)
