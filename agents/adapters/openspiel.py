"""The game for OpenSpiel, on `States`. Who begins and each die are chance nodes, and a pass is an action."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pyspiel

from aggravation_env import PASS, InputError, Rules, States, observation_layout, observation_size

_DIE = [(face, 1 / 6) for face in range(6)]
_NO_DEFAULT = 0  # OpenSpiel's parameters cannot be None
_RULE_PARAMETERS = dataclasses.asdict(Rules()) | {"arms": _NO_DEFAULT, "teams": _NO_DEFAULT}
# OpenSpiel wants a bound, and the game has none. Random games of six players take a few thousand rolls.
_NOMINAL_LENGTH = 100_000

GAME_TYPE = pyspiel.GameType(
    short_name="python_aggravation",
    long_name="Python Aggravation",
    dynamics=pyspiel.GameType.Dynamics.SEQUENTIAL,
    chance_mode=pyspiel.GameType.ChanceMode.EXPLICIT_STOCHASTIC,
    information=pyspiel.GameType.Information.PERFECT_INFORMATION,
    utility=pyspiel.GameType.Utility.ZERO_SUM,
    reward_model=pyspiel.GameType.RewardModel.TERMINAL,
    max_num_players=6,
    min_num_players=2,
    provides_information_state_string=True,
    provides_information_state_tensor=False,
    provides_observation_string=True,
    provides_observation_tensor=True,
    parameter_specification=_RULE_PARAMETERS | {"observation": "moves"},
)


class AggravationGame(pyspiel.Game):
    def __init__(self, params: dict[str, Any] | None = None) -> None:
        given = GAME_TYPE.parameter_specification | (params or {})
        self.observation = given.pop("observation")
        self.rules = rules = Rules(**given | {name: given[name] or None for name in ("arms", "teams")})
        observation_size(rules, self.observation)  # refuses an unknown one
        info = pyspiel.GameInfo(
            num_distinct_actions=rules.num_actions + 1,
            max_chance_outcomes=len(_DIE),
            num_players=rules.players,
            min_utility=-1 / (rules.sides - 1),
            max_utility=1.0,
            utility_sum=0.0,
            max_game_length=_NOMINAL_LENGTH,
        )
        super().__init__(GAME_TYPE, info, params or {})

    def new_initial_state(self, states: States | None = None) -> AggravationState:
        """The opening, or else the one position in `states`."""
        if states is not None and not (isinstance(states, States) and len(states) == 1 and states.rules == self.rules):
            raise InputError(f"A state begins at a States of one position under {self.rules!r}, not at {states!r}.")
        return AggravationState(self, states)

    def make_py_observer(self, iig_obs_type: Any = None, params: dict[str, Any] | None = None) -> Observer:
        if params:
            raise InputError(f"An observer takes no parameters, not {params}. The game has one, observation.")
        return Observer(self.rules, self.observation, iig_obs_type)

    def __reduce__(self) -> tuple[Any, ...]:
        return AggravationGame, (self.get_parameters(),)


class AggravationState(pyspiel.State):
    """A node of the game tree. `states` is its position, or None until chance has chosen who begins."""

    def __init__(self, game: AggravationGame, states: States | None) -> None:
        super().__init__(game)
        self.rules = game.rules
        self._move_to(states)

    def _move_to(self, states: States | None) -> None:
        self.states = states
        if states is not None and states.roll[0]:
            self._player = int(states.player[0])
        else:
            is_over = states is not None and states.winner[0] >= 0
            self._player = int(pyspiel.PlayerId.TERMINAL if is_over else pyspiel.PlayerId.CHANCE)

    def current_player(self) -> int:
        return self._player

    def is_terminal(self) -> bool:
        return self._player == pyspiel.PlayerId.TERMINAL

    def returns(self) -> list[float]:
        return [0.0] * self.rules.players if self.states is None else self.states.rewards()[0].tolist()

    def chance_outcomes(self) -> list[tuple[int, float]]:
        if self.states is None:
            return [(player, 1 / self.rules.players) for player in range(self.rules.players)]
        return list(_DIE)

    def _legal_actions(self, player: int) -> list[int]:
        assert self.states is not None
        return np.flatnonzero(self.states.action_masks()).tolist() or [self.rules.num_actions]

    def _apply_action(self, action: int) -> None:
        if self.is_terminal():
            raise InputError("The game is over, so no action can be applied.")
        try:
            self._play(action)
        except InputError:  # its message has our numbers for a pass and a die, and not OpenSpiel's
            raise InputError(f"The action {action} is illegal at {self}. Take one of {self.legal_actions()}.") from None

    def _play(self, action: int) -> None:
        if self.states is None:
            self._move_to(_opening(self.rules, action))
        elif self._player == pyspiel.PlayerId.CHANCE:
            self._move_to(self.states.with_roll(action + 1))
        else:
            self._move_to(self.states.after([PASS if action == self.rules.num_actions else action]))

    def _action_to_string(self, player: int, action: int) -> str:
        if player == pyspiel.PlayerId.CHANCE:
            return f"player {action} begins" if self.states is None else f"roll {action + 1}"
        if action == self.rules.num_actions:
            return "pass"
        marble, route = divmod(action, self.rules.arms + 1)
        if self.states is None or player != self._player or action not in self._legal_actions(player):
            return f"marble {marble}, route {route}"
        move = self.states.moves([action])
        return f"{move.source[0]} to {move.target[0]}"

    def __str__(self) -> str:
        """The position as text. OpenSpiel's tabular methods need it to be equal exactly when the positions are."""
        if (states := self.states) is None:
            return "before the game"
        marbles = f"marbles {states.marbles[0].tolist()}"
        if self.is_terminal():
            return f"{marbles}, side {states.winner[0]} has won"
        return f"{marbles}, player {states.player[0]} " + (f"rolled {roll}" if (roll := states.roll[0]) else "to roll")


def _opening(rules: Rules, player: int) -> States:
    return States.from_arrays(rules, np.zeros((1, rules.players, rules.marbles), int), player)


class Observer:
    """`tensor` is the observation, and `dict` has its named parts. Nothing in this game is private."""

    def __init__(self, rules: Rules, observation: str, kind: Any) -> None:
        self._observation, self._kind = observation, kind
        self._has_tensor = kind is None or (kind.public_info and not kind.perfect_recall)
        self.tensor: Any = None
        self.dict = {}
        if self._has_tensor:
            self.tensor = np.zeros(observation_size(rules, observation), np.float32)
            self.dict = {name: part.of(self.tensor) for name, part in observation_layout(rules, observation).items()}

    def set_from(self, state: AggravationState, player: int) -> None:
        if not self._has_tensor:
            return
        if state.states is None:
            self.tensor.fill(0)
        else:
            self.tensor[:] = state.states.observe(self._observation, player).ravel()

    def string_from(self, state: AggravationState, player: int) -> str:
        if self._has_tensor:
            return str(state)
        return state.history_str() if self._kind.public_info else ""
