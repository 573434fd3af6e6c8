"""Work out the rows of the observation "marbles", for an array or straight into a pooled network."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..board import ARM_LENGTH, BASE
from .jit import count_bits, helper
from .layout import MAX_HOLES, MAX_MARBLES, GameRecord, Tables
from .marble_rows import (
    FAR,
    LANES,
    MARBLE_FEATURES,
    MARBLE_PLACES,
    MARBLE_WIDTH,
    NOTES,
    OWN_REACH,
    PLAYER_FEATURES,
    PLAYER_PLACES,
    PLAYER_WIDTH,
    RIVAL_REACH,
    RIVAL_WINDOW,
)
from .marble_sets import solo_rolls_after
from .marble_standings import note_players, wait_of, write_standings
from .moves import SHORT_LOOP, float32, int64, uint64, unblocked_routes
from .tactics import hit_chance
from .vectors import copying, on_stack, summing

_CANNOT_USE, _RIVALS_IN_BASE, _PLAYER_RISKS = map(
    PLAYER_FEATURES.index, ("cannot_use_1", "rivals_in_base", "risk_before_turn")
)
_RISK, _RISK_FROM_BASE, _THREAT, _MUST_USE = map(
    MARBLE_FEATURES.index, ("risk_here", "risk_from_base_here", "threat_here", "must_use_1")
)
_BLOCKED, _IN_PLAY, _LOSS, _DANGERS, _RISKS = map(
    MARBLE_FEATURES.index, ("cannot_use", "in_play", "loss", "danger_before_turn", "risk_before_turn")
)
_PLAYER_ROW, _MARBLE_ROW = PLAYER_WIDTH + len(PLAYER_PLACES), MARBLE_WIDTH + len(MARBLE_PLACES)
_HOLE_STEP, _TABLE_STEP = MAX_HOLES * LANES, MAX_HOLES * MAX_HOLES * LANES  # in the flat `tables.encounters`
# For each set of dice, as bits: 1 for each that is in it, and a quarter of their number.
_DICE_SETS = np.array(
    [[*(bits >> die & 1 for die in range(6)), bits.bit_count() / 4, 0] for bits in range(64)], "f4"
).ravel()
_new_notes, _copy_lanes, _sum_lanes = on_stack(NOTES), copying(LANES), summing(LANES)


@helper
def _note_rivals(tables: Tables, game: GameRecord, index: int, notes: Any, on_track: int) -> None:
    """How the player at `index` meets the other marbles. A seat gap of 0 has no encounters, and stands for no rival."""
    player = uint64(notes.player[uint64(index)])
    wait = wait_of(tables, game, int64(player))
    for listed in range(on_track):
        other, hole = uint64(notes.player[notes.index[listed]]), int64(notes.hole[listed])
        is_rival, is_earlier = tables.side[other] != tables.side[player], wait_of(tables, game, int64(other)) < wait
        attacks = (2 * tables.seat_gap[player, other] + is_earlier) * _TABLE_STEP + hole * LANES
        is_attacked = (2 * tables.seat_gap[other, player] + 1 - is_earlier) * _TABLE_STEP + hole * _HOLE_STEP
        notes.attackers[listed], notes.victims[listed] = attacks * is_rival, is_attacked * is_rival
        notes.window[listed] = MAX_HOLES + RIVAL_WINDOW * (1 - is_earlier)
        notes.rival_ring[listed] = notes.ring[listed] if is_rival else FAR
        notes.weight[listed] = notes.chance[notes.index[listed]]
    for other in range(tables.players & SHORT_LOOP):
        starts = (tables.side[other] != tables.side[player]) & (game.marbles[other, 0] == BASE)
        notes.starters[other] = (
            (2 * tables.seat_gap[player, other] + (wait_of(tables, game, other) < wait)) * _TABLE_STEP * starts
        )


@helper
def _usable_dice(routes: int) -> int:
    """From a byte of open routes for each roll, a bit for each die that has any."""
    return (((routes >> 8) + 0x7F7F7F7F7F7F & 0x808080808080) >> 7) * 0x010204081020 >> 40 & 63


@helper
def _write_dangers(tables: Tables, game: GameRecord, player: int, hole: int, left: float, row: np.ndarray) -> None:
    safe_before, safe_after, from_mover = float32(1), float32(1), float32(0)
    loss = float32(2) * (solo_rolls_after(tables, game, player, hole, int64(BASE)) - left) / tables.rolls_left[BASE]
    wait, other = wait_of(tables, game, player), player
    for places in range(1, tables.players & SHORT_LOOP):
        other = other + 1 if other + 1 < tables.players else 0
        theirs = uint64(tables.seen_by_rival[uint64(player), uint64(hole), uint64(other)])
        chance = hit_chance(tables, game, uint64(other), theirs)
        earlier = chance * float32(wait + places >= tables.players)
        safe_before, safe_after = safe_before * (float32(1) - earlier), safe_after * (float32(1) - (chance - earlier))
        from_mover += chance * float32(other == game.player)
    before, after = float32(1) - safe_before, float32(1) - safe_after
    row[_LOSS], row[_DANGERS], row[_DANGERS + 1] = loss, float32(3) * before, float32(3) * after
    loss += loss
    row[_RISKS], row[_RISKS + 1], row[_RISKS + 2] = before * loss, after * loss, from_mover * loss


@helper
def _common_number(tables: Tables, hole: int) -> int:
    """A hole's number on six arms. On four, the second half of the track keeps its distance from Home."""
    return hole + (MAX_HOLES - 1 - tables.center) * (2 * hole >= tables.home)


@helper
def _list_marble_places(tables: Tables, game: GameRecord, player: int, hole: int, notes: Any, on_track: int) -> int:
    """Its hole, and the marbles around it. Each place is listed in any case, since a branch would be mispredicted."""
    notes.places[0], count = _common_number(tables, hole), 1
    if hole == tables.center:
        return count
    for slot in range(MAX_MARBLES):
        own = int64(game.marbles[uint64(player), slot])
        notes.places[uint64(count)] = MAX_HOLES + 2 * RIVAL_WINDOW + OWN_REACH + own - hole
        count += (own != BASE) & (own != hole) & (own != tables.center) & (abs(own - hole) <= OWN_REACH)
    first = ARM_LENGTH * tables.seat_gap[0, uint64(player)] + hole - RIVAL_REACH  # the window's, on the ring
    first += tables.home * (int64(first < 0) - int64(first >= tables.home))
    for listed in range(on_track):
        ahead = notes.rival_ring[listed] - first
        ahead += tables.home & ahead >> 63
        notes.places[uint64(count)] = notes.window[listed] + ahead
        count += ahead < RIVAL_WINDOW
    return count


@helper
def _list_player_places(tables: Tables, game: GameRecord, player: int, notes: Any, on_track: int) -> int:
    count = tables.marbles
    for slot in range(MAX_MARBLES):
        notes.places[slot] = _common_number(tables, int64(game.marbles[uint64(player), slot]))
    for listed in range(on_track):
        other = notes.player[notes.index[listed]]
        hole = int64(tables.seen_by[other, notes.hole[listed], uint64(player)])
        is_partner = tables.side[other] == tables.side[uint64(player)]
        notes.places[uint64(count)] = MAX_HOLES * (1 + is_partner) + _common_number(tables, hole)
        count += hole > BASE
    return count


@helper
def describe(
    tables: Tables,
    game: GameRecord,
    observer: int,
    put_player: Any,
    put_marble: Any,
    into: Any,
) -> None:
    """Hand over each row: those of a player's marbles in play, and then its own.

    The calls are `put_marble(into, index, number, features, places, count)` and `put_player(into, index, features,
    places, count)`. The first `count` of `places` name a place once for each marble there.
    """
    notes, listed = _new_notes(), 0
    on_track = note_players(tables, game, observer, notes)
    write_standings(tables, game, notes)
    for index in range(tables.players):
        player, own_row = int64(notes.player[uint64(index)]), notes.player_rows[uint64(index)]
        _note_rivals(tables, game, index, notes, on_track)
        routes = unblocked_routes(tables, game, player)
        a, b, c, d = _usable_dice(routes[0]), _usable_dice(routes[1]), _usable_dice(routes[2]), _usable_dice(routes[3])
        dice = a | b << 8 | c << 16 | d << 24
        shared = a & b | c & d | (a | b) & (c | d)  # the dice that two marbles can use
        in_base = own_row[_RIVALS_IN_BASE]  # the last lane of the copy runs over it
        _copy_lanes(own_row, _CANNOT_USE, _DICE_SETS, LANES * (63 & ~(a | b | c | d)))
        own_row[_RIVALS_IN_BASE] = in_base
        for number in range(int64(notes.on_track[uint64(index)])):
            hole, usable = int64(notes.hole[uint64(listed)]), dice >> 8 * notes.slot[uint64(listed)] & 63
            count = _list_marble_places(tables, game, player, hole, notes, on_track)
            row = notes.marble_row
            _copy_lanes(row, 0, own_row, 0)
            _sum_lanes(row, _RISK, tables.encounters, hole * _HOLE_STEP, notes.attackers, notes.ones, on_track)
            _sum_lanes(
                row, _RISK_FROM_BASE, tables.encounters, hole * _HOLE_STEP, notes.starters, notes.ones, tables.players
            )
            _sum_lanes(row, _THREAT, tables.encounters, hole * LANES, notes.victims, notes.weight, on_track)
            _copy_lanes(row, _MUST_USE, _DICE_SETS, LANES * (usable & ~shared))
            row[_BLOCKED], row[_IN_PLAY] = float32(6 - count_bits(usable)) * float32(0.25), 1
            _write_dangers(tables, game, player, hole, notes.left[uint64(index)], row)
            for risk in range(3):
                own_row[_PLAYER_RISKS + risk] += row[_RISKS + risk]
            put_marble(into, index, number, row, notes.places, count)
            listed += 1
        put_player(into, index, own_row, notes.places, _list_player_places(tables, game, player, notes, on_track))


@helper
def _write_row(row: np.ndarray, width: int, features: np.ndarray, places: np.ndarray, count: int) -> None:
    for feature in range(width):
        row[feature] = features[feature]
    for listed in range(count):
        row[width + places[listed]] += 1


@helper
def _write_player(into: Any, index: int, features: np.ndarray, places: np.ndarray, count: int) -> None:
    _write_row(into[1][index * _PLAYER_ROW :], int64(PLAYER_WIDTH), features, places, count)


@helper
def _write_marble(into: Any, index: int, number: int, features: np.ndarray, places: np.ndarray, count: int) -> None:
    tables, out = into
    at = tables.players * _PLAYER_ROW + (index * tables.marbles + number) * _MARBLE_ROW
    _write_row(out[at:], int64(MARBLE_WIDTH), features, places, count)


@helper
def write_marbles(tables: Tables, game: GameRecord, observer: int, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = 0
    describe(tables, game, observer, _write_player, _write_marble, (tables, out))
