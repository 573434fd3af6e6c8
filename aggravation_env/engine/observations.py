"""What a player is shown. docs/environments.md gives the layouts; changing one needs a new version."""

from __future__ import annotations

import functools

import numpy as np

from ..board import BASE, Board
from ..checks import one_of
from ..rules import Rules
from .hands import racing_tables, solo_rolls, solo_rolls_after
from .jit import helper, lowest_bit, subroutine
from .layout import MAX_MARBLES, NOBODY, State, Tables
from .moves import endpoints, occupant, owner_for, wide
from .tables import seat_kinds, tables_for
from .tactics import danger, gain, home_gap, stake, threat_change

OBSERVATIONS = ("holes", "board", "moves")
HOLES, BOARD, MOVES = range(3)
DEFAULT_OBSERVATION = "moves"
PLAYER_FEATURES = 2
MOVE_FEATURES = 16


def observation_code(name: object) -> int:
    return OBSERVATIONS.index(one_of("observation", name, OBSERVATIONS))


@functools.cache
def observation_size(rules: Rules, kind: int) -> int:
    if kind == HOLES:
        return rules.players * rules.marbles + 3
    board = rules.players * len(Board(rules).holes) + 6 + rules.players + seat_kinds(rules)
    if kind == BOARD:
        return board
    return board + rules.players * PLAYER_FEATURES + rules.num_actions * MOVE_FEATURES


def tables_to_show(rules: Rules, kind: int) -> np.ndarray:
    return racing_tables(rules) if kind == MOVES else tables_for(rules)


@helper
def write_mask(tables: Tables, legal: int, out: np.ndarray) -> None:
    for action in range(len(out)):
        out[action] = legal >> action & 1


@helper
def write_observation(tables: Tables, game: State, observer: int, kind: int, out: np.ndarray) -> None:
    viewpoint = owner_for(tables, game, observer)
    to_move = wide(game.player) - viewpoint + (tables.players if game.player < viewpoint else 0)
    seat_kind = viewpoint % tables.seat_kinds if tables.seat_kinds > 1 else 0
    at, player = 0, viewpoint
    if kind == HOLES:
        for _ in range(tables.players):
            for slot in range(tables.marbles):
                out[at + slot] = game.marbles[player, slot]
            at += tables.marbles
            player = player + 1 if player + 1 < tables.players else 0
        out[at], out[at + 1], out[at + 2] = game.roll, to_move, seat_kind
        return
    for index in range(len(out)):
        out[index] = 0
    for _ in range(tables.players):
        in_base = tables.marbles - MAX_MARBLES  # unused slots look like marbles in Base
        for slot in range(MAX_MARBLES):
            hole = wide(game.marbles[player, slot])
            out[np.uint64(at + hole)] = 1
            in_base += hole == BASE
        out[np.uint64(at)] = np.float32(in_base) / np.float32(tables.marbles)
        at += tables.center + 1
        player = player + 1 if player + 1 < tables.players else 0
    if game.roll:
        out[at + game.roll - 1] = 1
    out[at + 6 + to_move] = 1
    out[at + 6 + tables.players + seat_kind] = 1
    if kind == MOVES:
        at += 6 + tables.players + tables.seat_kinds
        _write_standings(tables, game, viewpoint, out, at)
        legal = wide(game.legal) if observer == game.player else 0
        while legal:
            action = lowest_bit(legal)
            legal &= legal - 1
            _write_move(tables, game, action, out, at + tables.players * PLAYER_FEATURES + action * MOVE_FEATURES)


@helper
def _clip(value: float) -> float:
    return min(1.0, max(-1.0, value))


@helper
def _write_standings(tables: Tables, game: State, player: int, out: np.ndarray, at: int) -> None:
    for _ in range(tables.players):
        at_home = 0
        for slot in range(tables.marbles):
            at_home += tables.is_home[game.marbles[player, slot]]
        out[at] = _clip(1.0 - 2.0 * solo_rolls(tables, game, player) / tables.solitaire[0])
        out[at + 1] = at_home / tables.marbles
        at += PLAYER_FEATURES
        player = player + 1 if player + 1 < tables.players else 0


@subroutine
def _write_move(tables: Tables, game: State, action: int, out: np.ndarray, at: int) -> None:
    owner = wide(game.owner)
    source, target = endpoints(tables, game, owner, wide(game.roll), action)
    scale, left = 1.0 / tables.rolls_left[BASE], solo_rolls(tables, game, owner)
    danger_left, danger_entered = danger(tables, game, owner, source), danger(tables, game, owner, target)
    risk_change = danger_entered * stake(tables, target) - danger_left * stake(tables, source)
    out[at] = 1
    out[at + 1] = _clip(1.5 * scale * gain(tables, source, target))
    out[at + 2] = _clip(scale * stake(tables, target))
    out[at + 3] = source == BASE
    out[at + 4] = tables.is_home[target] and not tables.is_home[source]
    out[at + 5] = home_gap(tables, game, owner, target) / 3
    out[at + 6] = tables.is_star[target]
    out[at + 7] = target == tables.center
    victim = occupant(tables, game, owner, target)
    if victim != NOBODY:
        theirs, before = wide(tables.seen_by[owner, target, victim]), solo_rolls(tables, game, victim)
        sign = -1 if tables.side[victim] == tables.side[owner] else 1
        out[at + 8] = sign
        out[at + 9] = sign * _clip(scale * (solo_rolls_after(tables, game, victim, theirs, wide(BASE)) - before))
        out[at + 10] = _clip(2.0 * (left - before) / tables.solitaire[0])
    out[at + 11] = danger_left
    out[at + 12] = danger_entered
    out[at + 13] = _clip(3.0 * scale * risk_change)
    out[at + 14] = _clip(3.0 * scale * threat_change(tables, game, owner, source, target))
    out[at + 15] = _clip(1.5 * scale * (left - solo_rolls_after(tables, game, owner, source, target)))
