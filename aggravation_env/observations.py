"""Each observation: its name, its named parts, and its writer. `Observation` is one that a user writes.

To add one, give it a writer in `engine/features/observations.py` and an entry in `OBSERVATIONS`.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import numbers
import re
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .board import Board
from .engine.features import observations as writers
from .engine.features.marble_sets import racing_tables
from .engine.features.marbles import MARBLE_FEATURES, MARBLE_PLACES, PLAYER_FEATURES, PLAYER_PLACES, encounter_tables
from .engine.tables import seat_spacings, tables_for
from .rules import Rules, require_rules
from .util.checks import MAX_BATCH, InputError, listed, nearest, shown, whole_number
from .util.imports import import_name, is_import_path
from .util.threads import in_slices

DEFAULT_OBSERVATION = "moves"
MAX_BYTES = 8 << 30
_LARGE = 1 << 20  # floats; the allocator reuses smaller blocks by itself

_STANDINGS = ("progress", "at_home")
_MOVE_FEATURES = (
    *("legal", "gain", "progress", "leaves_base", "enters_home", "home_gap", "lands_on_star", "lands_in_center"),
    *("hit", "hit_cost", "victim_lead", "danger_before", "danger_after", "risk_change", "threat_change", "total_gain"),
)
_SUMMARY = ("rolls_left", "root_rolls_left", "danger", "risk", "risk_from_mover", "largest_risk")


@dataclasses.dataclass(frozen=True)
class ObservationPart:
    """One named part of a flat observation.

    Attributes:
        slice: Where the part lies in the flat observation.
        shape: The shape that its numbers have.
        features: The names along its last axis, or () where that axis is only numbered.
    """

    slice: slice
    shape: tuple[int, ...]
    features: tuple[str, ...] = ()

    def of(self, observations: Any) -> Any:
        """This part of `observations`, a NumPy array or torch tensor [..., size], as a view [..., *shape]."""
        return observations[..., self.slice].reshape(*observations.shape[:-1], *self.shape)


@dataclasses.dataclass(frozen=True)
class Observation:
    """An observation of your own. It fits wherever an observation's name does, and so does its "module:name".

    Args:
        name: What results and checkpoints call it: letters, digits, "_" and "-".
        shape: The shape of one observation.
        write: A function of `States` and of `player` [n], who looks at each. It returns numbers [n, *shape], which
            become float32 and must be finite. They must depend on nothing but its arguments. It is also shown
            finished games and, for a value network, positions before the roll. Both have the roll 0.
        low: The lower bound that an environment's observation space states. Nothing is clipped or checked.
        high: Its upper bound.

    Raises:
        InputError: An argument is not as described.
    """

    name: str
    shape: tuple[int, ...]
    write: Callable[[Any, np.ndarray], Any]
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[\w-]{1,64}", self.name):
            raise InputError(f'An observation needs a name of letters, digits, "_" and "-", not {shown(self.name)}.')
        if self.name.lower() in OBSERVATIONS:
            raise InputError(f'"{self.name}" is a built-in observation. Give yours another name.')
        about = f'of the observation "{self.name}"'
        sizes = listed(self.shape) or [self.shape]
        vars(self).update(shape=tuple(whole_number(f"Each size in the shape {about}", size, 1) for size in sizes))
        whole_number(f"The size {about}", math.prod(self.shape), 1, MAX_BYTES >> 10)
        if not callable(self.write):
            raise InputError(f"write {about} must be a function of states and player, not {shown(self.write)}.")
        if not all(isinstance(bound, numbers.Real) for bound in (self.low, self.high)) or not self.low < self.high:
            raise InputError(f"low and high {about} must be two numbers, the lower first.")

    def __str__(self) -> str:
        return self.name


class _Part(NamedTuple):
    name: str
    shape: tuple[int, ...]
    low: float = 0
    high: float = 1
    features: tuple[str, ...] = ()


def _holes_parts(rules: Rules) -> list[_Part]:
    return [
        _Part("marbles", (rules.players, rules.marbles), high=Board(rules).center),
        _Part("roll", (1,), high=6),
        _Part("mover", (1,), high=rules.players - 1),
        _Part("seat_spacing", (1,), high=rules.players - 1),
    ]


def _board_parts(rules: Rules) -> list[_Part]:
    return [
        _Part("board", (rules.players, len(Board(rules).holes))),
        _Part("roll", (6,)),
        _Part("mover", (rules.players,)),
        _Part("seat_spacing", (seat_spacings(rules),)),
    ]


def _moves_parts(rules: Rules) -> list[_Part]:
    return [
        *_board_parts(rules),
        _Part("standings", (rules.players, len(_STANDINGS)), low=-1, features=_STANDINGS),
        _Part("moves", (rules.num_actions, len(_MOVE_FEATURES)), low=-1, features=_MOVE_FEATURES),
    ]


def _values_parts(rules: Rules) -> list[_Part]:
    features = (*(f"hole_{hole}" for hole in Board(rules).holes), *_SUMMARY)
    return [_Part("players", (rules.players, len(features)), low=-32, high=32, features=features)]


def _marbles_parts(rules: Rules) -> list[_Part]:
    of_player, of_marble = (*PLAYER_FEATURES, *PLAYER_PLACES), (*MARBLE_FEATURES, *MARBLE_PLACES)
    return [
        _Part("players", (rules.players, len(of_player)), low=-64, high=64, features=of_player),
        _Part("marbles", (rules.players, rules.marbles, len(of_marble)), low=-64, high=64, features=of_marble),
    ]


class _Definition(NamedTuple):
    parts: Callable[[Rules], list[_Part]]
    writer: writers.Writer
    tables: Callable[[Rules], np.ndarray]


OBSERVATIONS = {
    "holes": _Definition(_holes_parts, writers.HOLES, tables_for),
    "board": _Definition(_board_parts, writers.BOARD, tables_for),
    "moves": _Definition(_moves_parts, writers.MOVES, racing_tables),
    "values": _Definition(_values_parts, writers.VALUES, racing_tables),
    "marbles": _Definition(_marbles_parts, writers.MARBLES, encounter_tables),
}
OBSERVATION_NAMES = tuple(OBSERVATIONS)


def checked_observation(given: object) -> str | Observation:
    """A built-in observation's name, or a user's `Observation`. It imports a "module:name", so give it no file's."""
    if isinstance(given, str):
        if (name := given.strip().lower()) in OBSERVATIONS:
            return name
        given = import_name(given) if is_import_path(given) else given
    if isinstance(given, Observation):
        return given
    raise InputError(
        f"Unknown observation {shown(given)}. {nearest(given, OBSERVATIONS)} "
        "Or give an Observation(name, shape, write), or the module:name of one."
    )


def observation_layout(
    rules: Rules, observation: str | Observation = DEFAULT_OBSERVATION
) -> dict[str, ObservationPart]:
    """The named parts of an observation, in order. Together they cover it.

    For example, `observation_layout(rules)["moves"].of(observations)` is [n, actions, 16].

    An observation is relative: its players come in turn order from the observer, each in its own numbering of the
    holes. Rewards and `values` are not: they go by player number and by side.

    - "holes" is the smallest. It has "marbles", each player's sorted holes; "roll"; "mover", the places from the
      observer to the player to move; and "seat_spacing", which tells seats apart where they are not evenly spaced.
    - "board" has "board", for each player a 1 on each hole that it holds and, for Base, the share of its marbles
      there. "roll", "mover" and "seat_spacing" follow, each one-hot.
    - "moves" is the easiest to learn a policy from. To the parts of "board" it adds "standings", each player's
      progress and share at Home, and "moves", the features of each action, all zero if it is illegal. They run
      from -1 to 1. A gain, a cost or a lead is in expected rolls to get Home. A danger is the chance of being hit
      within a round, a risk is that times the rolls at stake, and a threat is the same for a rival's marbles.
      "home_gap" counts the empty Home holes that the move shuts off, and "total_gain" also counts the blocking
      among the mover's marbles.
    - "values" is the input of `champion-v1`, for valuing a position before the roll. It has no die. Its one part,
      "players", has for each player a 1 on each hole that it holds and 0.5 for each marble in Base. Then come its
      expected rolls to get Home and their square root, both centred and scaled, and its marbles' danger and risk.
    - "marbles" is the input of a `PooledNetwork`, and has no die either. Its rows have the same columns under all
      rules. "players" has one for each player: how it stands in the race, which dice it cannot use, and where all
      marbles are as it sees them. "marbles" has one for each of its marbles on the track or in the center, and
      zeros for the others: the marble's hole, its neighbours, and its risks and threats over the next turns.

    Args:
        rules: The rules.
        observation: "holes", "board", "moves", "values" or "marbles". An `Observation` of your own, once it is
            flattened, is one part of its own name.

    Raises:
        InputError: The observation is unknown.
    """
    layout, start = {}, 0
    for part in _parts(require_rules(rules), checked_observation(observation)):
        layout[part.name] = ObservationPart(slice(start, start + math.prod(part.shape)), part.shape, part.features)
        start += math.prod(part.shape)
    return layout


def observation_size(rules: Rules, observation: str | Observation = DEFAULT_OBSERVATION) -> int:
    """How many numbers `observation` has under `rules`. Raises `InputError` if it is unknown."""
    return math.prod(observation_shape(require_rules(rules), checked_observation(observation)))


def observation_shape(rules: Rules, observation: str | Observation) -> tuple[int, ...]:
    return (_size(rules, observation),) if isinstance(observation, str) else observation.shape


def _parts(rules: Rules, observation: str | Observation) -> list[_Part]:
    if isinstance(observation, str):
        return OBSERVATIONS[observation].parts(rules)
    return [_Part(observation.name, observation.shape, observation.low, observation.high)]


@functools.cache
def _size(rules: Rules, name: str) -> int:
    return sum(math.prod(part.shape) for part in OBSERVATIONS[name].parts(rules))


def observation_bounds(rules: Rules, observation: str | Observation) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest value of each number of an observation."""
    parts, shape = _parts(rules, observation), observation_shape(rules, observation)
    bounds = np.array([(part.low, part.high) for part in parts], np.float32)
    low, high = bounds.T.repeat([math.prod(part.shape) for part in parts], axis=1)
    return low.reshape(shape), high.reshape(shape)


def max_games(rules: Rules, observation: str | Observation) -> int:
    """How many games can be given this observation at once."""
    return min(MAX_BATCH, MAX_BYTES // (4 * observation_size(rules, observation)))


def observations_of(
    rules: Rules,
    games: np.ndarray,
    name: str,
    observer: int = writers.MOVER,
    out: np.ndarray | SpareMemory | None = None,
    threads: int = 1,
) -> np.ndarray:
    """A built-in observation of each of the GAME records, as a row. `out` is the array to fill, or where to get one."""
    write, tables, size = writer_for(rules, name)
    if not isinstance(out, np.ndarray):
        if 4 * size * len(games) > MAX_BYTES:
            raise InputError(f"At most {max_games(rules, name):,} games can be given this observation at once.")
        out = out.floats(len(games), size) if out else np.empty((len(games), size), np.float32)
    if threads == 1:  # for one game, making the slices would take longer than the work
        write(tables, games, observer, out)
    else:
        in_slices(lambda rows: write(tables, games[rows], observer, out[rows]), len(games), threads)
    return out


@functools.lru_cache(maxsize=8)
def writer_for(rules: Rules, name: str) -> tuple[Any, np.ndarray, int]:
    """The kernel, its tables and the observation's size, in one look-up."""
    return OBSERVATIONS[name].writer.many, OBSERVATIONS[name].tables(rules), _size(rules, name)


def masks_of(rules: Rules, games: np.ndarray, threads: int = 1) -> np.ndarray:
    out = np.empty((len(games), rules.num_actions), np.int8)
    in_slices(lambda rows: writers.write_masks(games[rows], out[rows]), len(games), threads)
    return out


class SpareMemory:
    """Memory for large observations, which is used again once the last array on it is gone.

    The system clears fresh pages first, which would take a third off the speed of a batch of 100,000 games.
    """

    def __init__(self) -> None:
        self._spare: dict[int, np.ndarray] = {}

    def floats(self, rows: int, columns: int) -> np.ndarray:
        size = rows * columns
        if size < _LARGE:
            return np.empty((rows, columns), np.float32)
        memory = self._spare.pop(size) if size in self._spare else np.empty(size, np.float32)
        loan = memory.reshape(rows, columns)
        weakref.finalize(loan, self._spare.update, {size: memory})
        return np.asarray(memoryview(loan))  # type: ignore[arg-type]  # all its views keep the loan alive

    def __reduce__(self) -> tuple[Any, ...]:
        return SpareMemory, ()
