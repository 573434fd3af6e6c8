"""What a player is, and the checks on the answers of a user's code."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from ..engine.dice import keys_for, uniform_numbers, with_keys_from
from ..engine.layout import PASS
from ..formats.runs import Unfinished
from ..game import Game, Move
from ..observations import Observation
from ..rules import Rules, require_rules
from ..states import States, require_states
from ..util.checks import USER_FAULTS, IllegalMoveError, InputError, raised, shown
from ..util.pickling import OwnsArrays

_RULED_OUT = -1e4  # this score and lower ones are what people give an action to rule it out


@runtime_checkable
class Player(Protocol):
    """The simplest kind of player: anything with `choose`. See `load_player` for the faster kinds."""

    def choose(self, game: Game) -> Move:
        """One of the `legal_moves()` of `game`. It is asked only when there is one."""


class PlayerError(RuntimeError):
    """A user's player raised, or gave an answer that cannot be used. The message names it and the position."""


class LoadedPlayer(OwnsArrays, abc.ABC):
    """What `load_player` and `make_player` return: a player for one set of rules, with `choose` and `act`.

    It is not for subclassing. Your own player needs no base class: see `load_player`.

    Attributes:
        name: What results call it.
        rules: The rules that it plays.
        observation: The name of the observation that it is shown or its `Observation`, or None if it reads positions.
        sample: Whether it is a policy that samples its moves.
        depth: How many rolls it searches ahead.
        deterministic: False if it is known to use chance.
        thread_safe: Whether several threads may ask it at once.
        is_coalition: Whether it is a `Coalition`, or was trained as one. Then it has no `act` or `choose`.
        source: The file, or the sweep folder, that it was loaded from, or None.
        training_steps: How long it was trained, if it comes from a checkpoint or a Stable-Baselines3 model; else None.
        training_run: Text that the checkpoints of one run share, as do runs with one seed. None if nothing records it.
        unfinished: If it stands for a run that has not ended, that run's `steps` and `planned_steps`; else None.
        notes: What a reader of its results should know, such as that it is masked and was not in training.
    """

    observation: str | Observation | None = None
    sample = False
    depth = 0
    deterministic = True
    thread_safe = True
    is_coalition = False
    source: Path | None = None
    training_steps: int | None = None
    training_run: str | None = None
    unfinished: Unfinished | None = None
    notes: tuple[str, ...] = ()
    _script: int | None = None  # a scripted player's number, with which the game loop runs it by itself

    def __init__(self, name: str, rules: Rules, seed: int | None = None) -> None:
        self.name, self.rules = name, require_rules(rules)
        if seed is not None:
            self._choices = keys_for(seed)

    @functools.cached_property
    def _choices(self) -> np.ndarray:
        """The random stream of `act` and `choose`, if no seed was given."""
        return keys_for(None)

    @abc.abstractmethod
    def _act(self, states: States) -> np.ndarray:
        """An action for each position. Each has a legal move, and holds a random key in place of its dice."""

    def act(self, states: States) -> np.ndarray:
        """int64 [n]: its action in each of `states`, or `PASS` where there is no legal one.

        Raises:
            InputError: The states have other rules, or a die is not cast.
            PlayerError: A user's code failed or chose an illegal action.
        """
        self._require_no_coalition()
        self._own(states)._require_rolled()
        actions, rows = np.full(len(states), PASS), np.flatnonzero(states._games["legal"])
        if len(rows):
            games = states._games if len(rows) == len(states) else states._games.take(rows)
            actions[rows] = self._act(States._around(self.rules, with_keys_from(self._choices, games)))
        return actions

    def choose(self, game: Game) -> Move:
        """Its move in `game`.

        Raises:
            IllegalMoveError: There is no legal move.
            InputError: The game has other rules.
            PlayerError: A user's code failed or chose an illegal move.
        """
        self._require_no_coalition()
        self._require_rules(game.rules)
        if not game._legal:
            raise IllegalMoveError(f"There is no move to choose. {game._what_to_do()}")
        return game._move(int(self._act(States._around(self.rules, with_keys_from(self._choices, game._record)))[0]))

    def action_scores(self, states: States) -> np.ndarray:
        """float64 [n, actions]: the numbers by which it ranks the actions in `states`; NaN where illegal.

        They are a policy's logits, the outputs of a function or a model, such as Q-values, or the `action_values` of
        a value player.

        Raises:
            InputError: It only chooses, as the scripted players do; the states have other rules; a die is not cast.
            PlayerError: A user's code failed.
        """
        return self._at_legal_actions(self._scores, states, np.nan)

    def action_probabilities(self, states: States) -> np.ndarray:
        """float64 [n, actions]: how often it plays each action in `states` when it samples; 0 where illegal.

        The answer is the same whether or not it was loaded with `sample`.

        Raises:
            InputError: It is no policy, and so cannot sample; the states have other rules; a die is not cast.
            PlayerError: A user's code failed.
        """
        logits = self._at_legal_actions(self._logits, states, -np.inf)
        decided = np.isfinite(logits).any(axis=1)
        weights = np.exp(logits[decided] - logits[decided].max(axis=1, keepdims=True))
        probabilities = np.zeros_like(logits)
        probabilities[decided] = weights / weights.sum(axis=1, keepdims=True)
        return probabilities

    def _scores(self, states: States) -> np.ndarray:
        """Its scores [n, actions], for positions that each have a legal action."""
        raise InputError(f"{self.name} only chooses moves, and has no scores for them.")

    def _logits(self, states: States) -> np.ndarray:
        """The logits [n, actions] that it samples from, for positions that each have a legal action."""
        raise InputError(f"{self.name} is no policy that can sample, so it has no probabilities for its moves.")

    def _at_legal_actions(self, numbers: Callable[[States], np.ndarray], states: States, fill: float) -> np.ndarray:
        legal = self._own(states).action_masks().view(bool)
        states._require_rolled()
        found, rows = np.full(legal.shape, fill), np.flatnonzero(legal.any(axis=1))
        if len(rows):
            found[rows] = np.where(legal[rows], numbers(states[rows]), fill)
        return found

    @property
    def settings(self) -> dict[str, Any]:
        """How it is set up, as results report it: name, observation, sample, depth, and any unfinished and notes."""
        observation = self.observation and str(self.observation)
        settings: dict[str, Any] = {
            "name": self.name,
            "observation": observation,
            "sample": self.sample,
            "depth": self.depth,
        }
        settings |= {"unfinished": self.unfinished._asdict()} if self.unfinished else {}
        return settings | ({"notes": list(self.notes)} if self.notes else {})

    @property
    def members(self) -> tuple[LoadedPlayer, ...]:
        """The players that a pool draws from, or the runs of a sweep folder. Any other player is its only member."""
        return (self,)

    def _searching(self, depth: int) -> LoadedPlayer:
        raise InputError(f"{self.name} cannot search. A depth is for players that value positions, such as champion.")

    def _name_at(self, depth: int) -> str:
        """Its name if it searched that deep."""
        stem = self.name.removesuffix(f"@{self.depth}") if self.depth else self.name
        return f"{stem}@{depth}" if depth else stem

    def _require_rules(self, rules: Rules) -> None:
        if rules != self.rules:
            raise InputError(
                f"{self.name} plays {self.rules!r}, which does not fit {rules!r}. A loaded player keeps its rules: "
                "for others, load it anew from its name or path."
            )

    def _require_no_coalition(self) -> None:
        if any(member.is_coalition for member in self.members):
            raise InputError(
                f"{self.name} plays as a coalition, and here nothing tells whom it is against. Use it as an opponent "
                "in a match or an environment."
            )

    def _own(self, states: States) -> States:
        self._require_rules(require_states(states).rules)
        return states

    if not TYPE_CHECKING:  # with it, a type checker would accept any attribute

        def __getattr__(self, name: str) -> Any:
            advice = " Only a ValuePlayer, such as champion or race, has that." if "values" in name.split("_") else ""
            raise AttributeError(f"This player has no {name!r}.{advice}", name=name, obj=self)

    def __repr__(self) -> str:
        return f"<player {self.name} for {self.rules!r}>"


class PlayerForAnyRules(abc.ABC):
    """A player of ours that is made without rules, and gets them when it is loaded."""

    @abc.abstractmethod
    def _loaded(self, rules: Rules, name: str | None = None) -> LoadedPlayer:
        """The player for `rules`. It takes `name` unless it has one."""


def best_or_sampled(logits: np.ndarray, states: States, sample: bool) -> np.ndarray:
    """Each row's best action, or a sample by its game's own key.

    `logits` are minus infinity for illegal actions, and finite for some action in each row.
    """
    if not sample:
        return logits.argmax(axis=1)
    bounds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64).cumsum(axis=1)
    return (bounds > uniform_numbers(states._games)[:, None] * bounds[:, -1:]).argmax(axis=1)


def position_text(states: States, row: int) -> str:
    """Python code that makes the position again, for an error message."""
    return repr(states.game(row, 0) if states.roll[row] else states[row])


def answer_of(name: str, function: Callable[[States], Any], states: States, advice: str = "") -> np.ndarray:
    """A user's function's answer, as an array. If it raises, the batch is halved to find a position that causes it."""
    answer = _attempt(function, states)
    if isinstance(answer, np.ndarray):
        return answer
    error, asked = answer, len(states)
    if isinstance(error, SystemExit):
        raise PlayerError(f"{name} {raised(error)} when it was asked for an answer. Make it return one.") from error
    while len(states) > 1:
        for half in (states[: len(states) // 2], states[len(states) // 2 :]):
            # An error of another type comes from the smaller batch, not from a position.
            if type(outcome := _attempt(function, half)) is type(error):
                answer, states = outcome, half
                break
        else:
            where = f"on a batch of {asked:,} positions, and no single one is the cause"
            raise PlayerError(f"{name} raised {error!r} {where}.{advice}") from error
    assert isinstance(answer, Exception)
    raise PlayerError(f"{name} raised {answer!r} at {position_text(states, 0)}{advice}") from answer


def _attempt(function: Callable[[States], Any], states: States) -> np.ndarray | BaseException:
    """The function's answer, or the error that it raised."""
    try:
        return as_array(function(states))
    except MemoryError:  # the machine's fault, and asking again would not help
        raise
    except USER_FAULTS as error:
        return error


def as_array(answer: Any) -> np.ndarray:
    # A torch tensor may have a gradient, lie on a GPU, or be of a type that NumPy lacks.
    if hasattr(answer, "detach"):
        answer = answer.detach().cpu()
        answer = answer.float() if answer.is_floating_point() and answer.element_size() < 4 else answer
    array = np.asarray(answer)
    # JAX's bfloat16 and its like are no kind of number to NumPy.
    return array.astype(np.float32) if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32) else array


def checked_actions(name: str, actions: np.ndarray, states: States, advice: str = "") -> np.ndarray:
    if actions.shape != (len(states),) or actions.dtype.kind not in "iu":
        raise PlayerError(
            f"{name} must return {len(states)} integer actions, one for each row, but returned "
            f"{shown(actions)} at {position_text(states, 0)}"
        )
    masks = states.action_masks()
    legal = (masks.view(bool) & (actions[:, None] == np.arange(masks.shape[1]))).any(axis=1)
    if not legal.all():
        row = int(legal.argmin())
        raise PlayerError(
            f"{name} chose the illegal action {actions[row]}; the mask allows "
            f"{np.flatnonzero(masks[row]).tolist()} at {position_text(states, row)}{advice}"
        )
    return actions.astype(np.int64)


def masked_scores(name: str, scores: np.ndarray, states: States) -> np.ndarray:
    """A user's scores [n, actions], with minus infinity for illegal actions. Each row needs a best legal one."""
    masked = np.where(states.action_masks().view(bool), scores, -np.inf)
    best = masked.max(axis=1)
    usable = np.isfinite(best)
    low = np.flatnonzero(best <= _RULED_OUT)
    usable[low] &= (scores[low] != scores[low, :1]).any(axis=1)
    if not usable.all():
        row = int(usable.argmin())
        fault = "ruled out every legal action" if best[row] < 0 else f"gave a legal action the score {best[row]}"
        raise PlayerError(f"{name} {fault} at {position_text(states, row)}")
    return masked


def checked_numbers(name: str, numbers: np.ndarray, states: States, columns: int, column_word: str) -> np.ndarray:
    """`numbers`, if they have a row for each position and a column for each side or action."""
    if numbers.shape != (len(states), columns) or numbers.dtype.kind not in "biuf":
        raise PlayerError(
            f"{name} must return numbers of shape {(len(states), columns)}, one for each position and "
            f"{column_word}, but returned {numbers.dtype} {numbers.shape}."
        )
    return numbers


def require_rows(name: str, good: np.ndarray, states: States, fault: str) -> None:
    if not good.all():
        raise PlayerError(f"{name} returned {fault} at {position_text(states, int(good.all(axis=1).argmin()))}")
