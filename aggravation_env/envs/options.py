"""The options that all environments share, and those of `reset`."""

from __future__ import annotations

import dataclasses
import inspect
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ..common.checks import InputError, known_keys, nearest, one_of, shown
from ..common.signatures import known_options
from ..observations import DEFAULT_OBSERVATION, observation_name
from ..positions import checked_position
from ..rules import RULE_OPTIONS, Rules, rules_or_default
from ..states import States, require_states, require_unfinished
from ..stepping import Stepping, stepping_for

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
