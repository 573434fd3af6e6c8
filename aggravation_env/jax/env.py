"""The state and the environment, with the habits of pgx."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..board import ROLLS
from ..engine.episodes import IDLE_ACTION
from ..engine.layout import NOBODY, PASS
from ..observations import observation_size
from ..rules import RULE_OPTIONS, Rules, rules_or_default
from ..states import States, require_states
from ..util.checks import InputError, known_keys, shown
from .arrays import as_bits, below, for_one_game, numbered, pick_bit, random_bits, select, usual_promotion
from .moves import Positions, legal_actions, next_decisions, open_routes, openings, use_rolls, winner_of
from .observations import WRITERS
from .opponents import OPPONENTS, Turns, expert_actions, play_opponents

_USE_VMAP = "For many games, call the function through jax.vmap, with an action and a key for each."


@dataclasses.dataclass(frozen=True, eq=False)
class State:
    """One game, as a pytree. Under `vmap`, each array has the games as its first axis.

    Attributes:
        marbles: int32 [players, marbles]: each player's holes, sorted, in its own numbering.
        current_player: int32: who is to move. In a game that is won, it is who moved last.
        roll: int32: the die, or 0 before it is cast and once the game is over.
        legal_action_mask: bool [actions]. It is never empty. A game that is over allows every action. Where there is
            no die or it cannot be used, the one action is 0, which moves nothing.
        can_move: bool: whether the mask holds real moves. After `init` and `step` it does, unless the game is over.
        observation: float32 [size]: what `seat` sees.
        rewards: float32 [players], by player number, for the last step. A win is worth 1, and the losers share the
            opposite. Against opponents it is [1], the learner's alone.
        terminated: bool: whether the game has been won or forfeited.
        truncated: bool: false, unless a wrapper of yours sets it. That ends the game, as `terminated` does.
        is_new: bool: whether the game has just begun. It then goes on even if `terminated`, as after `auto_reset`.
        seat: int32: the player whose view this is: against opponents the learner, and else `current_player`.
        rules: The rules. They are part of the pytree's structure, and no array.
    """

    marbles: Array
    current_player: Array
    roll: Array
    legal_action_mask: Array
    can_move: Array
    observation: Array
    rewards: Array
    terminated: Array
    truncated: Array
    is_new: Array
    seat: Array
    rules: Rules

    def replace(self, **options: Any) -> State:
        """A copy with the fields in `options` changed. No other follows: for a position, use `Env.from_states`."""
        return dataclasses.replace(self, **options)


jax.tree_util.register_dataclass(State, [field.name for field in dataclasses.fields(State)[:-1]], ["rules"])


@dataclasses.dataclass(frozen=True)
class Env:
    """The pure functions of one game, as `make` gives them. Use `jax.vmap` for many games.

    The environment holds no game. It is hashable, so it can be a static argument of `jax.jit`.

    Attributes:
        rules: The rules.
        observation: "board" or "holes".
        opponents: "random", "expert", or None if the caller plays every seat.
    """

    rules: Rules
    observation: str
    opponents: str | None

    @property
    def num_players(self) -> int:
        """How many players the caller moves for, and the length of `rewards`. Against opponents it is 1."""
        return 1 if self.opponents else self.rules.players

    @property
    def num_actions(self) -> int:
        """The length of the mask."""
        return self.rules.num_actions

    @property
    def observation_shape(self) -> tuple[int]:
        """The shape of one observation."""
        return (observation_size(self.rules, self.observation),)

    def init(self, key: Array) -> State:
        """A new game at its first decision. `key` draws who begins, the dice and, against opponents, the seat.

        A game that opponents win before the learner has moved still counts: its first step pays the result.
        """
        return _run(Env._init, self, _one_key(key))

    def step(self, state: State, action: Any, key: Array) -> State:
        """Play `action` for whoever is to move in `state`, and go on to the next decision.

        `key` casts the dice, so give a new one each time. Rolls that cannot be used are passed, and opponents make
        their moves. An action outside the mask forfeits: the game ends, the mover's side gets -1, and the others share
        1. A finished game stays as it is, with zero rewards.

        Raises:
            InputError: An argument has the wrong type or shape, or `state` has other rules or other seats.
        """
        return _run(Env._step, self, self._one(state), _one_number("action", action), _one_key(key))

    def after(self, state: State, action: Any) -> State:
        """The afterstate: `state` once `action` is played, with roll 0. No die is cast, and no opponent moves.

        Where `can_move` is false, the action 0 or `PASS` passes the roll. Rewards and forfeits are as in `step`.
        """
        return _run(Env._after, self, self._one(state), _one_number("action", action))

    def with_roll(self, state: State, roll: Any) -> State:
        """`state` with the die `roll`, from 1 to 6, in place of any that it had. Any other number takes the die away.

        The roll may be one that cannot be used: see `can_move`. A finished game stays as it is, with its rewards.
        """
        return _run(Env._with_roll, self, self._one(state), _one_number("roll", roll))

    def observe(self, state: State, player: Any) -> Array:
        """float32 [size]: `state` as `player` sees it, which is counted round the table: -1 is the last."""
        return _run(Env._observe, self, self._one(state), _one_number("player", player))

    def from_states(self, states: States) -> State:
        """The positions in `states`, with the games as the first axis. Against opponents, the learner is each mover.

        A finished game is `terminated`, with its rewards. Where the die is not cast, a step with the action 0 casts it.

        Raises:
            InputError: `states` are no `States`, or have other rules.
        """
        require_states(states, self.rules)
        arrays = np.moveaxis(states.marbles, 0, -1), states.player, states.roll
        return self._at(Positions(*(jnp.asarray(array, jnp.int32) for array in arrays)))

    def to_states(self, state: State) -> States:
        """The positions in `state` as `States`, outside `jit`. Any leading axes are flattened, and one game is one row.

        `States` know no forfeit: such a game becomes its last position, before the roll.
        """
        marbles = np.reshape(self._own(state).marbles, (-1, self.rules.players, self.rules.marbles))
        return States.from_arrays(self.rules, marbles, np.ravel(state.current_player), np.ravel(state.roll))

    def _own(self, state: State) -> State:
        """`state`, if it fits this environment."""
        if _a_state(state).rules != self.rules:
            raise InputError(f"The state is of {state.rules!r}, but this environment plays {self.rules!r}.")
        if state.rewards.shape[-1] != self.num_players:
            raise InputError(
                "A state cannot pass between an environment with opponents and one without. Use to_states and "
                "from_states, or search in the environment that made it."
            )
        return state

    def _one(self, state: State) -> State:
        return _one_game(self._own(state))

    # From here on, a `State` is a batch of games.

    def _init(self, keys: Array) -> State:
        bits = random_bits(keys, 4)
        turns = self._go_on(self._new_games(bits[2:]), keys, bits[:2])
        no = jnp.zeros_like(turns.waits)
        return self._state(turns, self._rewards(turns.seat, no, turns.seat), no).replace(is_new=~no)

    def _step(self, state: State, actions: Array, keys: Array) -> State:
        turns, forfeits = self._play(state, actions)
        turns = self._go_on(turns, keys, random_bits(keys, 2))
        return _ended_as(state, self._state(turns, *self._result(state, turns.positions, forfeits)))

    def _step_and_reset(self, state: State, actions: Array, keys: Array) -> State:
        bits, (turns, forfeits) = random_bits(keys, 4), self._play(state, actions)
        if self.opponents:  # else the end is known already, and one cast serves old games and new
            turns = self._go_on(turns, keys, bits[:2])
        rewards, ended = self._result(state, turns.positions, forfeits)
        new_games = self._new_games(bits[2:])._replace(rounds=turns.rounds)
        turns = self._go_on(select(ended, new_games, turns), keys, bits[:2])
        following = self._state(turns, rewards, jnp.zeros_like(ended))
        return _ended_as(state, following.replace(terminated=ended, is_new=ended))

    def _after(self, state: State, actions: Array) -> State:
        turns, forfeits = self._play(state, actions)
        return _ended_as(state, self._state(turns, *self._result(state, turns.positions, forfeits)))

    def _with_roll(self, state: State, roll: Array) -> State:
        positions, is_over = _positions(state), _is_over(state)
        is_cast = (roll >= ROLLS[0]) & (roll <= ROLLS[-1]) & ~is_over & ~self._is_won(positions)
        turns = self._as_they_lie(positions._replace(roll=jnp.where(is_cast, roll, 0)), state.seat)
        return _ended_as(state, self._state(turns, jnp.where(is_over[:, None], state.rewards, 0), is_over))

    @functools.partial(jax.jit, static_argnums=0)
    def _at(self, positions: Positions) -> State:
        with usual_promotion():
            is_won = self._is_won(positions)
            rewards = self._rewards(winner_of(self.rules, positions.marbles), is_won, positions.player)
            return self._state(self._as_they_lie(positions, positions.player), rewards, is_won)

    def _observe(self, state: State, player: Array) -> Array:
        return WRITERS[self.observation](self.rules, _positions(state), player % self.rules.players)

    def _as_they_lie(self, positions: Positions, seat: Array) -> Turns:
        legal = legal_actions(self.rules, positions, open_routes(self.rules, positions.marbles))
        return Turns.of(positions, seat, False)._replace(legal=legal)

    def _new_games(self, bits: Array) -> Turns:
        return Turns.of(openings(self.rules, bits[0]), below(self.rules.players, bits[1]), True)

    def _play(self, state: State, actions: Array) -> tuple[Turns, Array]:
        """The games once their actions are played, and which of them are forfeited."""
        positions = _positions(state)
        in_range = (actions >= 0) & (actions < self.num_actions)  # JAX would clamp an index, and play another move
        allowed = in_range & state.legal_action_mask[jnp.arange(len(actions)), actions]
        allowed |= (actions == PASS) & ~state.can_move
        goes_on = ~_is_over(state) & ~self._is_won(positions)
        plays = goes_on & allowed
        positions = positions._replace(roll=jnp.where(plays, positions.roll, 0))  # so that no other die is handed on
        positions = use_rolls(self.rules, positions, actions, plays & state.can_move)
        return Turns.of(positions, state.seat, plays), goes_on & ~allowed

    def _go_on(self, turns: Turns, keys: Array, bits: Array) -> Turns:
        """Take the games that wait to the caller's next decision."""
        if self.opponents:
            return play_opponents(self.rules, self.opponents, turns, keys)
        (marbles, *found), legal = next_decisions(self.rules, turns.positions, bits)
        player, roll, legal = select(turns.waits, (*found, legal), (turns.positions.player, 0, 0))
        return turns._replace(positions=Positions(marbles, player, roll), legal=legal)

    def _is_won(self, positions: Positions) -> Array:
        return winner_of(self.rules, positions.marbles) != NOBODY

    def _result(self, before: State, positions: Positions, forfeits: Array) -> tuple[Array, Array]:
        """The rewards and `terminated` of a step from `before` to `positions`."""
        side = jnp.where(forfeits, before.current_player % self.rules.sides, winner_of(self.rules, positions.marbles))
        result = jnp.where(_is_over(before) | (side == NOBODY), 0, jnp.where(forfeits, -1, 1))
        return self._rewards(side, result, before.seat), (side != NOBODY) | _is_over(before)

    def _rewards(self, side: Array, result: Array, seat: Array) -> Array:
        """`side` gets `result`, and the other sides share the opposite."""
        players = seat[None] if self.opponents else numbered(self.rules.players)
        shares = jnp.where(players % self.rules.sides == side, 1, -1 / (self.rules.sides - 1))
        return jnp.where(result == 0, 0, result * shares).T.astype(jnp.float32)

    def _state(self, turns: Turns, rewards: Array, is_over: Array) -> State:
        positions, legal = turns.positions, turns.legal
        allowed = jnp.where(is_over | self._is_won(positions), -1, jnp.where(legal == 0, 1 << IDLE_ACTION, legal))
        seat = turns.seat if self.opponents else positions.player
        return State(
            marbles=jnp.moveaxis(positions.marbles, -1, 0),
            current_player=positions.player,
            roll=positions.roll,
            legal_action_mask=allowed[:, None] >> np.arange(self.num_actions, dtype=np.int32)[None] & 1 != 0,
            can_move=legal != 0,
            observation=WRITERS[self.observation](self.rules, positions, seat),
            rewards=rewards,
            terminated=is_over,
            truncated=jnp.zeros_like(is_over),
            is_new=jnp.zeros_like(is_over),
            seat=seat,
            rules=self.rules,
        )


def make(rules: Rules | None = None, observation: str = "board", opponents: str | None = None, **options: Any) -> Env:
    """The game as pure functions. As in the other environments, the die is cast for you and unusable rolls are passed.

    Args:
        rules: The rules; by default four players.
        observation: "board" or "holes", as `observation_layout` describes them.
        opponents: With "random" or "expert", you play one seat, which is drawn for each game, and they play all
            others, your partners' too. By default you play every seat.
        **options: Those of `Rules`, such as `players`, which change `rules`. The other environments' are not taken.

    Raises:
        InputError: An argument is not as described.
    """
    name = observation.strip().lower() if isinstance(observation, str) else None
    if name not in WRITERS:
        raise InputError(
            f'In JAX, observation must be "board" or "holes", not {shown(observation)}. For one of your own, write a '
            "function of state.marbles, state.seat and state.roll."
        )
    player = opponents.strip().lower() if isinstance(opponents, str) else None
    if opponents is not None and player not in OPPONENTS:
        raise InputError(
            f'In JAX, opponents must be "random", "expert" or None, not {shown(opponents)}. For any other, leave it '
            "out and choose the action of every seat yourself."
        )
    known_keys("option of the game in JAX", options, ["observation", "opponents", *RULE_OPTIONS])
    return Env(rules_or_default(rules).replace(**options), name, player)


def auto_reset(env: Env) -> Callable[[State, Any, Array], State]:
    """`env.step`, but a game that ends is replaced by a new one in the same step.

    As in pgx, that state has the old game's `rewards` and `terminated`, and all else is the new game's. So the mover's
    reward is `state.rewards[before.current_player]`, with the player of the state `before` the step.

    Raises:
        InputError: `env` is not from `make`.
    """
    if not isinstance(env, Env):
        raise InputError(f"auto_reset takes the environment itself, as in auto_reset(make()), not {shown(env)}.")
    return functools.partial(_step_and_reset, env)


def _step_and_reset(env: Env, state: State, action: Any, key: Array) -> State:
    return _run(Env._step_and_reset, env, env._one(state), _one_number("action", action), _one_key(key))


def random_action(state: State, key: Array) -> Array:
    """int32: an action that the mask of `state` allows, all being equally likely. `key` draws it."""
    return _run(_random_actions, _one_game(state).rules, state.legal_action_mask, _one_key(key))


def _random_actions(rules: Rules, masks: Array, keys: Array) -> Array:
    return pick_bit(as_bits(masks.T), rules.num_actions, random_bits(keys, 1)[0])


def expert_action(state: State) -> Array:
    """int32: the action that the scripted player `expert` takes in `state`, or 0 where there is no move."""
    return _run(_expert_actions, _one_game(state).rules, state)


def _expert_actions(rules: Rules, state: State) -> Array:
    best = expert_actions(rules, _positions(state), as_bits(state.legal_action_mask.T))
    return jnp.where(state.can_move, best, IDLE_ACTION)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run(of_batch: Callable[..., Any], fixed: Env | Rules, *of_one_game: Any) -> Any:
    """Compiled, so that a call outside the user's own `jit` is quick too."""
    return for_one_game(functools.partial(of_batch, fixed))(*of_one_game)


def _is_over(state: State) -> Array:
    return (state.terminated | state.truncated) & ~state.is_new


def _ended_as(before: State, state: State) -> State:
    """A game that was over `before` keeps the flags that say why."""
    flags = (before.terminated, before.truncated), (state.terminated, state.truncated)
    terminated, truncated = select(_is_over(before), *flags)
    return state.replace(terminated=terminated, truncated=truncated)


def _positions(state: State) -> Positions:
    return Positions(jnp.moveaxis(state.marbles, 0, -1), state.current_player, state.roll)


def _a_state(state: Any) -> State:
    if not isinstance(state, State):
        raise InputError(f"state must be a State, from env.init or env.from_states, not {shown(state)}.")
    return state


def _one_game(state: State) -> State:
    if shape := jnp.shape(_a_state(state).roll):
        raise InputError(f"state must be one game, but its games have the shape {shape}. {_USE_VMAP}")
    return state


def _described(given: Any) -> str:
    return f"{given.dtype} {given.shape}" if hasattr(given, "dtype") else shown(given)


def _one_number(name: str, given: Any) -> Array:
    if not jnp.issubdtype(getattr(given, "dtype", type(given)), jnp.integer) or jnp.shape(given):
        advice = f" {_USE_VMAP}" if getattr(given, "shape", ()) else ""
        raise InputError(f"{name} must be one integer, not {_described(given)}.{advice}")
    return jnp.asarray(given, jnp.int32)


def _one_key(given: Any) -> Array:
    """A key of either of JAX's kinds, as a typed one."""
    kind = getattr(given, "dtype", type(given))
    is_raw = kind == jnp.uint32 and given.ndim > 0
    if not (is_raw or jnp.issubdtype(kind, jax.dtypes.prng_key)):
        raise InputError(f"key must be a JAX key, such as jax.random.key(0), not {_described(given)}.")
    key = jax.random.wrap_key_data(given) if is_raw else given
    if key.shape:
        raise InputError(f"key must be one key, but has the shape {key.shape}. {_USE_VMAP}")
    return key
