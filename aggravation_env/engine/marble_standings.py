"""The part of the observation "marbles" that comes from the race: how far each player and each side has to go."""

from __future__ import annotations

import math
from typing import Any

from ..board import ARM_LENGTH, BASE
from .jit import helper
from .layout import MAX_MARBLES, GameRecord, Tables
from .marble_rows import FAR, LANES, LISTED, PLAYER_FEATURES, PLAYER_WIDTH
from .marble_sets import solo_rolls
from .moves import SHORT_LOOP, float32, int64, uint64

_ROLLS_LEFT, _ROOT, _LEAD, _RACE_CHANCE, _PACE, _ON_TRACK, _RIVALS_ON_TRACK, _SIDE_TO_ROLL = range(LANES)
_RIVALS_IN_BASE, _MEAN_RIVAL, _NEXT, _PREVIOUS, _PLAYER_RISKS, _WAIT, _SEAT_SPACING = map(
    PLAYER_FEATURES.index,
    ("rivals_in_base", "mean_rival", "next_player", "previous_player", "risk_before_turn", "wait_0", "seat_spacing_1"),
)
_ROLLS_PER_TURN, _STEEPNESS = 1.2, 4.3  # a side's strength is exp(-steepness * pace), and pace = rolls ** 0.25


@helper
def note_players(tables: Tables, game: GameRecord, observer: int, notes: Any) -> int:
    """Fill in what `notes` has by index, but for the chances, and list the marbles on the track. Returns how many."""
    count, player = 0, observer
    for index in range(tables.players & SHORT_LOOP):
        notes.player[index] = player
        notes.left[index] = solo_rolls(tables, game, player)
        notes.root[index] = float32(6) * math.sqrt(notes.left[index] / tables.solitaire[0]) - float32(4)
        before, start = count, ARM_LENGTH * tables.seat_gap[0, uint64(player)]
        for slot in range(MAX_MARBLES):
            hole, at = int64(game.marbles[uint64(player), slot]), uint64(count)
            notes.index[at], notes.slot[at], notes.hole[at] = index, slot, hole
            notes.ring[at] = start + hole - tables.home * (start + hole >= tables.home) if hole < tables.home else FAR
            count += (hole != BASE) & (tables.is_home[uint64(hole)] == 0)
        notes.on_track[index] = count - before
        player = player + 1 if player + 1 < tables.players else 0
    for listed in range(LISTED):
        notes.ones[listed] = 1
    return count


@helper
def wait_of(tables: Tables, game: GameRecord, player: int) -> int:
    """How many players roll before this one."""
    return player - int64(game.player) + tables.players * (player < game.player)


@helper
def write_standings(tables: Tables, game: GameRecord, notes: Any) -> None:
    """The features of each player that come from the race."""
    strengths = roots = on_track = in_base = float32(0)
    best = second = float32(FAR)
    for side in range(tables.sides & SHORT_LOOP):
        rolls = own_roots = own_on_track = own_in_base = float32(0)
        index = side
        while index < tables.players:
            rolls += notes.left[uint64(index)]
            own_roots += notes.root[uint64(index)]
            own_on_track += notes.on_track[uint64(index)]
            own_in_base += float32(game.marbles[notes.player[uint64(index)], 0] == BASE)
            index += tables.sides
        waits = tables.side[uint64(wait_of(tables, game, int64(notes.player[side])))]
        pace = math.sqrt(math.sqrt(rolls + float32(_ROLLS_PER_TURN) * float32(waits) / float32(tables.sides)))
        notes.strength[side] = math.exp(float32(-_STEEPNESS) * pace)
        notes.pace[side], notes.side_root[side], notes.side_to_roll[side] = pace, own_roots, waits == 0
        notes.side_on_track[side], notes.side_in_base[side] = own_on_track, own_in_base
        strengths, roots = strengths + notes.strength[side], roots + own_roots
        on_track, in_base = on_track + own_on_track, in_base + own_in_base
        slower = pace if pace > best else best
        best, second = pace if pace < best else best, slower if slower < second else second
    per_rival = float32(tables.sides) / float32(tables.players * (tables.sides - 1))
    for index in range(tables.players & SHORT_LOOP):
        side, row = tables.side[index], notes.player_rows[index]
        pace, player = notes.pace[side], int64(notes.player[index])
        notes.chance[uint64(index)] = float32(2) * notes.strength[side] / strengths
        row[_ROLLS_LEFT] = float32(4) * notes.left[uint64(index)] / tables.solitaire[0] - float32(2)
        row[_ROOT], row[_RACE_CHANCE] = notes.root[uint64(index)], notes.chance[uint64(index)]
        row[_LEAD], row[_PACE] = float32(2) * ((second if pace == best else best) - pace), pace - float32(2)
        row[_ON_TRACK], row[_SIDE_TO_ROLL] = notes.on_track[uint64(index)] - float32(1), notes.side_to_roll[side]
        row[_RIVALS_ON_TRACK] = (on_track - notes.side_on_track[side]) * per_rival - float32(1)
        row[_RIVALS_IN_BASE] = (in_base - notes.side_in_base[side]) * per_rival
        row[_MEAN_RIVAL] = (roots - notes.side_root[side]) * per_rival
        row[_NEXT] = notes.root[uint64(index + 1 if index + 1 < tables.players else 0)]
        row[_PREVIOUS] = notes.root[uint64(index - 1 if index else tables.players - 1)]
        for feature in range(_PLAYER_RISKS, PLAYER_WIDTH):
            row[feature] = 0
        row[uint64(_WAIT + wait_of(tables, game, player))] = 1
        if tables.seat_spacings > 1 and player % tables.seat_spacings:
            row[uint64(_SEAT_SPACING - 1 + player % tables.seat_spacings)] = 1
