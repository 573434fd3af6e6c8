"""What functions take: users' own, and ours that pass `**options` on, which `help()` should show.

The options that all environments share, and those of `reset`.

The observation spaces.
"""

from __future__ import annotations

import dataclasses
import inspect
import textwrap
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces

from ..observations import DEFAULT_OBSERVATION, observation_bounds, observation_name
from ..positions import checked_position
from ..rules import RULE_OPTIONS, Rules, rules_or_default
from ..states import States, require_states, require_unfinished
from ..stepping import Stepping, stepping_for
from ..util.checks import InputError, known_keys, nearest, one_of, shown

F = TypeVar("F", bound=Callable[..., Any])


class UnknownOptionError(InputError, TypeError):
    """Also Python's own error, in its words: TorchRL tries keywords on an environment and drops those so refused."""


def known_options(given: Collection[str], function: Any) -> None:
    """For a function that `takes_options_of` others."""
    known = [name for name in inspect.signature(function).parameters if name != "options"]
    for name in given:
        if name not in known:
            raise UnknownOptionError(
                f"{function.__name__} got an unexpected keyword argument {shown(name)}. {nearest(name, known)}"
            )


def takes_options_of(*sources: Any, without: Collection[str] = (), **defaults: Any) -> Callable[[F], F]:
    """Add the parameters of `sources` to a function's signature, and their "Args" to its docstring.

    So an option is written and explained once. The docstring gets them in place of its line "**options".
    """

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        added: dict[str, inspect.Parameter] = {}
        lines = []
        for source in sources:
            explained = documented_arguments(source)
            for name, option in inspect.signature(source).parameters.items():
                if option.kind != option.VAR_KEYWORD and name not in (*signature.parameters, *added, *without):
                    added[name] = option.replace(kind=option.KEYWORD_ONLY, default=defaults.get(name, option.default))
                    lines.append(explained.get(name, ""))
        function.__signature__ = signature.replace(parameters=[*own, *added.values(), rest])  # type: ignore[attr-defined]
        function.__doc__ = (inspect.getdoc(function) or "").replace("    **options", "\n".join(lines))
        return function

    return decorate


def documented_arguments(source: Any) -> dict[str, str]:
    """Each argument's lines under "Args:" in the docstring of a function, or of a class or its `__init__`."""
    text = inspect.getdoc(source) or ""
    if "Args:" not in text and inspect.isclass(source):
        text = inspect.getdoc(source.__init__) or ""
    entries: list[str] = []
    for line in textwrap.dedent(text.partition("Args:\n")[2].partition("\n\n")[0]).splitlines():
        if line.startswith(" "):
            entries[-1] += f"\n    {line}"
        else:
            entries.append(f"    {line}")
    return {entry.partition(":")[0].strip(): entry for entry in entries}


ILLEGAL_ACTIONS = FORFEIT, RAISE, REPLACE = ("forfeit", "raise", "random")
RENDER_MODES = ["ansi", "rgb_array", "human"]
RENDER_FPS = 4
RESET_OPTIONS = ("position", "states")


@dataclasses.dataclass(frozen=True)
class EnvOptions:
    rules: Rules
    stepping: Stepping
    observation: str
    illegal_action: str
    render_mode: str | None


def _own_options(
    rules: Rules | None = None,
    observation: str = DEFAULT_OBSERVATION,
    illegal_action: str = FORFEIT,
    render_mode: str | None = None,
) -> tuple[Rules, str, str, str | None]:
    """Check the options that only environments have.

    Args:
        rules: The rules as one object, or as a dict of their options. Rule options that are given beside it change it.
        observation: One of `OBSERVATION_NAMES`. `observation_layout` describes each, and names its parts.
        illegal_action: What an action outside the mask does. "forfeit" loses the game, "raise" raises
            `IllegalMoveError` and changes nothing, and "random" plays a random legal action.
        render_mode: None, "ansi", "rgb_array" or "human".
    """
    return (
        _rules_of(rules),
        observation_name(observation),
        one_of("illegal_action", illegal_action, ILLEGAL_ACTIONS),
        None if render_mode is None else one_of("render_mode", render_mode, RENDER_MODES),
    )


def _rules_of(rules: Any) -> Rules:
    if not isinstance(rules, Mapping):
        return rules_or_default(rules)
    known_keys("option of the rules", rules, RULE_OPTIONS)
    return Rules(**rules)


# Their parameters are the options, and their docstrings explain them.
OPTION_SOURCES = (_own_options, stepping_for, Rules)


def parse_options(given: Mapping[str, Any], environment: type) -> EnvOptions:
    def options_of(names: Any) -> dict[str, Any]:
        return {name: given[name] for name in names if name in given}

    known_options(given, environment)
    rules, *own = _own_options(**options_of(inspect.signature(_own_options).parameters))
    rules = rules.replace(**options_of(RULE_OPTIONS))
    stepping = stepping_for(rules, **options_of(inspect.signature(stepping_for).parameters.keys() - {"rules"}))
    return EnvOptions(rules, stepping, *own)  # type: ignore[arg-type]


def warn_of_forfeit(masks: str) -> None:
    """`masks` says where this kind of environment has them."""
    warnings.warn(
        "An illegal action has forfeited a game, which ends it as a loss. Most actions are illegal at any one time, "
        f"so choose among those in the mask: {masks} To have a random legal action played instead, pass "
        'illegal_action="random". This environment will not warn again.',
        stacklevel=1,  # one place, so that Python shows it once for all the environments of a process
    )


def starting_states(
    rules: Rules, options: Mapping[str, Any] | None, games: int = 1, known: Sequence[str] = RESET_OPTIONS
) -> States | None:
    """What the options of `reset` ask to begin from: one position for all games, or one for each."""
    if not options:
        return None
    if not isinstance(options, Mapping):
        raise InputError(f'The options of reset must be a dict, such as {{"states": states}}, not {shown(options)}.')
    for key in options:
        if key not in known:  # no error, since wrappers and PettingZoo's tests pass options of their own
            warnings.warn(f"reset ignores the unknown option {shown(key)}. {nearest(key, known)}", stacklevel=4)
    position, states = options.get("position"), options.get("states")
    if position is not None:
        if states is not None:
            raise InputError('Reset to a "position" or to "states", not to both.')
        states = _states_of_position(rules, position)
    if states is None:
        return None
    if len(require_unfinished(require_states(states, rules))) not in (1, games):
        each = f", or {games:,}: one for each game" if games > 1 else ""
        raise InputError(f'"states" must hold 1 position{each}. It holds {len(states):,}.')
    return states


def _states_of_position(rules: Rules, position: Any) -> States:
    keys = ("marbles", "player", "roll")
    if isinstance(position, Mapping):
        known_keys("key of position", position, keys)
    if not isinstance(position, Mapping) or len(position) < len(keys):
        raise InputError(
            f'position must be a dict of marbles, player and roll, not {shown(position)}. States go under "states".'
        )
    return States._around(rules, checked_position(rules, **position))


_BOUNDS = ("low", "high", "bounded_below", "bounded_above")


def observation_space(rules: Rules, observation: str, with_mask: bool = False) -> spaces.Space:
    plain = spaces.Box(*observation_bounds(rules, observation), dtype=np.float32)
    if not with_mask:
        return plain
    return spaces.Dict(observation=plain, action_mask=spaces.Box(0, 1, (rules.num_actions,), np.int8))


def batched(space: Any, size: int) -> spaces.Space:
    """Equal to Gymnasium's `batch_space`, whose bounds take two and a half times the memory of the observations."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, batched(part, size)) for key, part in space.items()])
    return _BatchedBox(space, size)


class _BatchedBox(spaces.Box):
    """All rows of each bound are the same memory."""

    def __init__(self, single: spaces.Box, size: int) -> None:
        vars(self).update(vars(single))
        spaces.Space.__init__(self, (size, *single.shape), single.dtype)
        self._repeat_bounds()

    def _repeat_bounds(self) -> None:
        for name in _BOUNDS:
            setattr(self, name, np.broadcast_to(getattr(self, name), self.shape))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {name: getattr(self, name)[0] for name in _BOUNDS}

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        self._repeat_bounds()
