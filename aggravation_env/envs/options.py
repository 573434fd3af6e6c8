"""The options of the environments: those with which one is made, and those of its `reset`."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from ..observations import DEFAULT_OBSERVATION, Observation, checked_observation
from ..players.coalition import Coalition
from ..players.pools import OpponentPool
from ..positions import checked_position
from ..rules import RULE_OPTIONS, Rules, rules_or_default
from ..states import States, require_states, require_unfinished
from ..stepping import StepOptions
from ..util.checks import InputError, known_keys, nearest, one_of, shown

ILLEGAL_ACTIONS = FORFEIT, RAISE, REPLACE = ("forfeit", "raise", "random")
RENDER_MODES = ["ansi", "rgb_array", "human"]
RENDER_FPS = 4
RESET_OPTIONS = ("position", "states")
_POSITION_KEYS = ("marbles", "player", "roll")
_DEFAULT_RULES = Rules()


class UnknownOptionError(InputError, TypeError):
    """Also Python's own error, in its words: TorchRL tries keywords on an environment and drops those so refused."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class EnvOptions(StepOptions):
    """The options that every environment takes as keywords: these, those of `StepOptions` and those of `Rules`.

    Args:
        rules: The rules as one object, or as a dict of their options. Rule options that are given beside it change it.
        observation: One of `OBSERVATION_NAMES`, which `observation_layout` describes, or an `Observation` of your own.
        illegal_action: What an action outside the mask does. "forfeit" loses the game, "raise" raises
            `IllegalMoveError` and changes nothing, and "random" plays a random legal action.
        render_mode: None, "ansi", "rgb_array" or "human".

    Raises:
        InputError: An option has a bad value.
    """

    rules: Rules = _DEFAULT_RULES
    observation: str | Observation = DEFAULT_OBSERVATION
    illegal_action: str = FORFEIT
    render_mode: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.rules, Mapping):
            known_keys("option of the rules", self.rules, RULE_OPTIONS)
        vars(self).update(
            rules=Rules(**self.rules) if isinstance(self.rules, Mapping) else rules_or_default(self.rules),
            observation=checked_observation(self.observation),
            illegal_action=one_of("illegal_action", self.illegal_action, ILLEGAL_ACTIONS),
            render_mode=None if self.render_mode is None else one_of("render_mode", self.render_mode, RENDER_MODES),
        )

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any], *makers: Callable[..., Any]) -> EnvOptions:
        """Check the `**options` of a function or a class that makes an environment.

        Args:
            keywords: The options by name. Those of `Rules` change `rules`.
            makers: That function, and any to which it passes options on. Their own arguments are left to them.

        Raises:
            InputError: An option has a bad value, or is unknown. In that case the error is a `TypeError` too.
        """
        known = option_names(*makers)
        for name in keywords:
            if name not in known:
                maker = makers[0].__name__ if makers else cls.__name__
                raise UnknownOptionError(
                    f"{maker} got an unexpected keyword argument {shown(name)}. {nearest(name, known)}"
                )
        options = cls(**{name: keywords[name] for name in _FIELDS if name in keywords})
        rules = options.rules.replace(**{name: keywords[name] for name in RULE_OPTIONS if name in keywords})
        return dataclasses.replace(options, rules=rules)


_FIELDS = tuple(field.name for field in dataclasses.fields(EnvOptions))


def option_names(*makers: Callable[..., Any]) -> list[str]:
    """The named arguments of `makers`, and the options of every environment."""
    arguments = (argument for maker in makers for argument in inspect.signature(maker).parameters.values())
    named = (argument.name for argument in arguments if argument.kind != argument.VAR_KEYWORD)
    return list(dict.fromkeys([*named, *_FIELDS, *RULE_OPTIONS]))


def warn_of_forfeit(where_masks_are: str) -> None:
    warnings.warn(
        "An illegal action has forfeited a game, which ends it as a loss. Most actions are illegal at any one time, "
        f"so choose among those in the mask: {where_masks_are} To have a random legal action played instead, pass "
        'illegal_action="random". This environment will not warn again.',
        stacklevel=1,  # one place, so that Python shows it once for all the environments of a process
    )


def starting_states(
    rules: Rules, options: Mapping[str, Any] | None, games: int = 1, known: Sequence[str] = RESET_OPTIONS
) -> States | None:
    """Where the options of `reset` begin the games: at one position for all, at one for each, or else None."""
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
    if states is not None and len(require_unfinished(require_states(states, rules))) not in (1, games):
        each = f", or {games:,}: one for each game" if games > 1 else ""
        raise InputError(f'"states" must hold 1 position{each}. It holds {len(states):,}.')
    return states


def _states_of_position(rules: Rules, position: Any) -> States:
    if isinstance(position, Mapping):
        known_keys("key of position", position, _POSITION_KEYS)
    if not isinstance(position, Mapping) or len(position) < len(_POSITION_KEYS):
        raise InputError(
            f'position must be a dict of marbles, player and roll, not {shown(position)}. States go under "states".'
        )
    return States._around(rules, checked_position(rules, **position))


class JsonSpec:
    """Keeps the options in a Gymnasium environment's `spec` in a form that `spec.to_json` can write."""

    _spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        """How Gymnasium made this environment, or None if it did not."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and dataclasses.replace(spec, kwargs=_for_json(spec.kwargs))


def _for_json(option: Any) -> Any:
    """The same option in a form that `json` can write, if it has one. Gymnasium itself makes a dict of `Rules`."""
    if isinstance(option, OpponentPool):
        return {"players": _for_json(option.players), "weights": option.weights}
    if isinstance(option, Coalition):
        return {"coalition": _for_json(option.player)}
    if isinstance(option, enum.Enum):
        return option.value
    if isinstance(option, np.generic):
        return option.item()
    if isinstance(option, os.PathLike):  # "./expert" is a file, and "expert" is a built-in player
        return os.path.join(os.curdir, option)
    if type(option) is dict:
        return {key: _for_json(item) for key, item in option.items()}
    return [_for_json(item) for item in option] if isinstance(option, list | tuple) else option
