"""The observation "marbles": a row for each player and for each marble, with the same columns under all rules.

Players come in turn order from the observer, and an `index` counts them so. A marble has a row only while it is in
play, on the track or in the center. A row has features, and then places, each of which counts the marbles that stand
there. Trained networks read these numbers, so any change to them needs a new version of the observation.
"""

from __future__ import annotations

import functools
import math
import threading
from typing import Any

import numpy as np

from ...board import ARM_LENGTH, BASE, ROLLS, Board, translate_holes
from ...rules import Rules
from ..intrinsics import copying, count_bits, on_stack, weighted_sum
from ..jit import float32, helper, int64, uint64
from ..layout import HORIZONS, MAX_HOLES, MAX_MARBLES, MAX_PLAYERS, SHORT_LOOP, GameRecord, Tables
from ..moves import unblocked_routes
from ..tables import tables_for
from .marble_sets import racing_tables, solo_rolls, solo_rolls_after
from .tactics import hit_chance

LANES = len(HORIZONS)
RIVAL_REACH, OWN_REACH = 13, 6  # how many holes a marble sees on each side
RIVAL_WINDOW = 2 * RIVAL_REACH + 1

PLAYER_FEATURES = (
    *("rolls_left", "root_rolls_left", "lead", "race_chance", "pace", "on_track", "rivals_on_track", "side_to_roll"),
    *(*(f"cannot_use_{die}" for die in ROLLS), "cannot_use", "rivals_in_base"),
    *("mean_rival", "next_player", "previous_player", "risk_before_turn", "risk_after_turn", "risk_from_mover"),
    *(f"wait_{places}" for places in range(MAX_PLAYERS)),
    *(f"seat_spacing_{spacing}" for spacing in range(1, MAX_PLAYERS - 1)),
)
MARBLE_FEATURES = (
    *(f"player_{name}" for name in PLAYER_FEATURES[:LANES]),
    *(f"{kind}_{horizon}" for kind in ("risk", "risk_from_base", "threat") for horizon in HORIZONS),
    *(*(f"must_use_{die}" for die in ROLLS), "must_use", "cannot_use"),
    *("in_play", "loss", "danger_before_turn", "danger_after_turn", "risk_before_turn", "risk_after_turn"),
    "risk_from_mover",
)
PLAYER_PLACES = tuple(f"{whose}_on_{hole}" for whose in ("own", "rival", "partner") for hole in range(MAX_HOLES))
MARBLE_PLACES = (
    *(f"hole_{hole}" for hole in range(MAX_HOLES)),
    *(f"{rival}_at_{ahead:+}" for rival in ("earlier", "later") for ahead in range(-RIVAL_REACH, RIVAL_REACH + 1)),
    *(f"own_at_{ahead:+}" for ahead in range(-OWN_REACH, OWN_REACH + 1)),
)
PLAYER_WIDTH, MARBLE_WIDTH = len(PLAYER_FEATURES), len(MARBLE_FEATURES)

# The columns of a player's row, and of a marble's.
_ROLLS_LEFT, _ROOT, _LEAD, _RACE_CHANCE, _PACE, _ON_TRACK, _RIVALS_ON_TRACK, _SIDE_TO_ROLL = range(LANES)
_CANNOT_USE, _RIVALS_IN_BASE, _MEAN_RIVAL, _NEXT, _PREVIOUS = map(
    PLAYER_FEATURES.index, ("cannot_use_1", "rivals_in_base", "mean_rival", "next_player", "previous_player")
)
_PLAYER_RISKS, _WAIT, _SEAT_SPACING = map(PLAYER_FEATURES.index, ("risk_before_turn", "wait_0", "seat_spacing_1"))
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
_ROLLS_PER_TURN, _STEEPNESS = 1.2, 4.3  # a side's strength is exp(-steepness * pace), and pace = rolls ** 0.25
_TURNS = 32  # by then nearly every marble is Home
_SLOW = 0.4  # the share of turns in which a marble moves while its player prefers another
_LOCK = threading.Lock()

FAR = 1000  # further than any window reaches
LISTED = MAX_PLAYERS * MAX_MARBLES + MAX_MARBLES + 2
# What is noted while the rows of one game are worked out.
NOTES = np.dtype(
    [
        ("marble_row", "f4", -(-MARBLE_WIDTH // 16) * 16),
        # By index.
        ("player_rows", "f4", (MAX_PLAYERS, PLAYER_WIDTH)),
        ("left", "f4", MAX_PLAYERS),
        ("root", "f4", MAX_PLAYERS),
        ("chance", "f4", MAX_PLAYERS),
        ("on_track", "f4", MAX_PLAYERS),
        ("player", "u1", MAX_PLAYERS),
        # By side, in the same order.
        *((name, "f4", MAX_PLAYERS) for name in ("pace", "strength", "side_to_roll")),
        *((name, "f4", MAX_PLAYERS) for name in ("side_root", "side_on_track", "side_in_base")),
        # For each marble on the track or in the center.
        ("index", "u1", LISTED),
        ("slot", "u1", LISTED),
        ("hole", "u1", LISTED),
        ("ring", "i4", LISTED),  # its place on the ring, as player 0 numbers that
        ("weight", "f4", LISTED),  # its player's race chance
        # The same marbles as one player meets them.
        ("attackers", "i4", LISTED),  # offsets into `encounters`, as are the next two
        ("victims", "i4", LISTED),
        ("starters", "i4", MAX_PLAYERS),  # the rivals' marbles in Base
        ("window", "i4", LISTED),  # the first place of the window in which it is seen
        ("rival_ring", "i4", LISTED),
        ("places", "i4", LISTED),
        ("ones", "f4", LISTED),
    ],
    align=True,
)
_new_notes, _copy_lanes, _sum_lanes = on_stack(NOTES), copying(LANES), weighted_sum(LANES)


@helper
def write_marbles(tables: Tables, game: GameRecord, observer: int, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = 0
    list_marble_rows(tables, game, observer, _write_player, _write_marble, (tables, out))


@helper
def list_marble_rows(
    tables: Tables, game: GameRecord, observer: int, put_player: Any, put_marble: Any, into: Any
) -> None:
    """Hand over each row, for an array or straight into a network: those of a player's marbles, and then its own.

    The calls are `put_marble(into, index, number, features, places, count)` and `put_player(into, index, features,
    places, count)`. The first `count` of `places` name a place once for each marble there.
    """
    notes, listed = _new_notes(), 0
    on_track = _note_players(tables, game, observer, notes)
    _write_standings(tables, game, notes)
    for index in range(tables.players):
        player, own_row = int64(notes.player[uint64(index)]), notes.player_rows[uint64(index)]
        _note_rivals(tables, game, index, notes, on_track)
        routes = unblocked_routes(tables, game, player)
        a, b, c, d = _usable_dice(routes[0]), _usable_dice(routes[1]), _usable_dice(routes[2]), _usable_dice(routes[3])
        dice = a | b << 8 | c << 16 | d << 24
        shared = a & b | c & d | (a | b) & (c | d)  # the dice that two marbles can use
        in_base = own_row[_RIVALS_IN_BASE]  # the last lane of the copy runs over it
        _copy_lanes(own_row.ctypes, _CANNOT_USE, _DICE_SETS.ctypes, LANES * (63 & ~(a | b | c | d)))
        own_row[_RIVALS_IN_BASE] = in_base
        for number in range(int64(notes.on_track[uint64(index)])):
            hole, usable = int64(notes.hole[uint64(listed)]), dice >> 8 * notes.slot[uint64(listed)] & 63
            count = _list_marble_places(tables, game, player, hole, notes, on_track)
            row = notes.marble_row
            out, encounters, ones = row.ctypes, tables.encounters.ctypes, notes.ones.ctypes
            _copy_lanes(out, 0, own_row.ctypes, 0)
            _sum_lanes(out, _RISK, encounters, hole * _HOLE_STEP, notes.attackers.ctypes, ones, on_track)
            _sum_lanes(out, _RISK_FROM_BASE, encounters, hole * _HOLE_STEP, notes.starters.ctypes, ones, tables.players)
            _sum_lanes(out, _THREAT, encounters, hole * LANES, notes.victims.ctypes, notes.weight.ctypes, on_track)
            _copy_lanes(out, _MUST_USE, _DICE_SETS.ctypes, LANES * (usable & ~shared))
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
def _note_players(tables: Tables, game: GameRecord, observer: int, notes: Any) -> int:
    """Note each player's rolls left, and list all marbles in play. Returns how many those are."""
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
def _wait_of(tables: Tables, game: GameRecord, player: int) -> int:
    """How many players roll before this one."""
    return player - int64(game.player) + tables.players * (player < game.player)


@helper
def _write_standings(tables: Tables, game: GameRecord, notes: Any) -> None:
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
        waits = tables.side[uint64(_wait_of(tables, game, int64(notes.player[side])))]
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
        row[uint64(_WAIT + _wait_of(tables, game, player))] = 1
        if tables.seat_spacings > 1 and player % tables.seat_spacings:
            row[uint64(_SEAT_SPACING - 1 + player % tables.seat_spacings)] = 1


@helper
def _note_rivals(tables: Tables, game: GameRecord, index: int, notes: Any, on_track: int) -> None:
    """For the player at `index`, note where each listed marble's entries lie in `encounters`.

    Its own marbles and its partners' get the seat gap 0, whose entries are all zero.
    """
    player = uint64(notes.player[uint64(index)])
    wait = _wait_of(tables, game, int64(player))
    for listed in range(on_track):
        other, hole = uint64(notes.player[notes.index[listed]]), int64(notes.hole[listed])
        is_rival, is_earlier = tables.side[other] != tables.side[player], _wait_of(tables, game, int64(other)) < wait
        attacks = (2 * tables.seat_gap[player, other] + is_earlier) * _TABLE_STEP + hole * LANES
        is_attacked = (2 * tables.seat_gap[other, player] + 1 - is_earlier) * _TABLE_STEP + hole * _HOLE_STEP
        notes.attackers[listed], notes.victims[listed] = attacks * is_rival, is_attacked * is_rival
        notes.window[listed] = MAX_HOLES + RIVAL_WINDOW * (1 - is_earlier)
        notes.rival_ring[listed] = notes.ring[listed] if is_rival else FAR
        notes.weight[listed] = notes.chance[notes.index[listed]]
    for other in range(tables.players & SHORT_LOOP):
        starts = (tables.side[other] != tables.side[player]) & (game.marbles[other, 0] == BASE)
        notes.starters[other] = (
            (2 * tables.seat_gap[player, other] + (_wait_of(tables, game, other) < wait)) * _TABLE_STEP * starts
        )


@helper
def _usable_dice(routes: int) -> int:
    """From a byte of open routes for each roll, a bit for each die that has any."""
    return (((routes >> 8) + 0x7F7F7F7F7F7F & 0x808080808080) >> 7) * 0x010204081020 >> 40 & 63


@helper
def _write_dangers(tables: Tables, game: GameRecord, player: int, hole: int, left: float, row: np.ndarray) -> None:
    """A marble's chances of being hit before and after its player's next turn, and the rolls that a hit costs."""
    safe_before, safe_after, from_mover = float32(1), float32(1), float32(0)
    loss = float32(2) * (solo_rolls_after(tables, game, player, hole, int64(BASE)) - left) / tables.rolls_left[BASE]
    wait, other = _wait_of(tables, game, player), player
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
    """List a marble's hole and the marbles around it in `notes.places`. Returns how many places that is.

    Each is written in any case and counted only if it is near, since a branch would be mispredicted.
    """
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
    """List a player's holes and all other marbles in play, in its numbering. Returns how many places that is."""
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


@functools.lru_cache(maxsize=64)
def encounter_tables(rules: Rules) -> np.ndarray:
    """The `racing_tables` with `encounters` filled in: what one marble can expect to lose to one rival marble.

    That is summed over each of the HORIZONS, while both race on as if alone, each by its quickest route.
    """
    tables = racing_tables(rules)
    with _LOCK:
        if not tables["has_encounters"][0]:
            # With a player on every arm, so that all tables on one board share the work.
            full = rules.replace(
                players=rules.arms, arms=rules.arms, marbles=1, teams=None, unused_six_rolls_again=True
            )
            holes = len(Board(rules).holes)
            for gap in set(tables["seat_gap"].ravel().tolist()) - {0}:
                tables["encounters"][0, gap, :, :holes, :holes] = _encounters(full, gap)
            tables["has_encounters"] = True
    return tables


@functools.lru_cache(maxsize=96)
def _encounters(rules: Rules, gap: int) -> np.ndarray:
    """[whether the rival rolls first, hole, rival's hole, horizon], for a rival that sits `gap` arms further on."""
    tables, holes = tables_for(rules)[0], np.array(Board(rules).holes)
    theirs = translate_holes(rules, holes, 0, gap)
    hit = np.where(theirs > BASE, tables["lone_hit_chance"][holes][:, theirs], 0).T.astype(np.float64)
    at_stake = 0.1 + np.maximum(tables["stake"][holes], 0) / tables["rolls_left"][BASE]
    stay, race = np.eye(len(holes)), _one_turn(tables, len(holes))
    dawdle = _SLOW * race + (1 - _SLOW) * stay

    def by_turn(own: np.ndarray, rival: np.ndarray) -> np.ndarray:
        """[turn, whether the rival rolls first, hole, rival's hole]: the expected loss in each of the rival's turns."""
        loss = hit * at_stake[:, None]
        losses = [np.stack([own @ loss, loss])]
        while len(losses) < _TURNS:
            losses.append(own @ losses[-1] @ rival.T)
        return np.array(losses)

    def discounted(losses: np.ndarray, discount: float) -> np.ndarray:
        return np.tensordot(discount ** np.arange(_TURNS), losses, 1)

    racing = by_turn(race, race)
    horizons = [  # in the order of HORIZONS, and scaled to be about 1 at most
        4 * np.stack([hit, hit]),
        4 * racing[0],
        4 * racing[1],
        3 * racing[2:4].sum(axis=0),
        2 * racing[4:].sum(axis=0),
        2 * discounted(by_turn(dawdle, race), 0.85),
        1.5 * discounted(by_turn(stay, race), 0.7),
        2 * discounted(by_turn(race, dawdle), 0.85),
    ]
    return np.stack(horizons, axis=-1).astype(np.float32)


def _one_turn(tables: Tables, holes: int) -> np.ndarray:
    """[hole, hole]: where a lone marble stands after one turn, the extra rolls of sixes included."""
    targets = tables["target"][1:, :holes]
    rolls_left = np.where(targets > BASE, tables["rolls_left"][targets], np.inf)
    quickest = np.take_along_axis(targets, rolls_left.argmin(axis=2)[..., None], axis=2)[..., 0]
    by_roll = np.eye(holes)[np.where(quickest > BASE, quickest, np.arange(holes))] / 6
    return np.linalg.solve(np.eye(holes) - by_roll[5], by_roll[:5].sum(axis=0))
