"""What a move is worth, in expected rolls. Scripted players and observations share these measures.

The chances of a hit count one turn, a six's extra roll included, and ignore blocked paths.
"""

from __future__ import annotations

from ...board import BASE
from ..jit import helper, int64, uint64
from ..layout import MAX_MARBLES, NOBODY, SHORT_LOOP, GameRecord, Tables
from ..moves import occupant


@helper
def gain(tables: Tables, source: int, target: int) -> float:
    """The rolls that a move saves its marble."""
    return tables.rolls_left[uint64(source)] - tables.rolls_left[uint64(target)]


@helper
def stake(tables: Tables, hole: int) -> float:
    """The rolls that a marble loses if it is sent to Base."""
    return tables.stake[uint64(hole)]


@helper
def other_player(player: int, count: int) -> int:
    """Number `count` among the players other than `player`. A loop over them needs no branch to skip it."""
    return uint64(count + (count >= player))


@helper
def hit_chance(tables: Tables, game: GameRecord, player: int, hole: int) -> float:
    """The chance that `player` can land on its `hole` in one turn."""
    reach = 0
    for slot in range(MAX_MARBLES):  # a fixed count unrolls, and the test is the same at every call
        if slot == 0 or slot < tables.marbles:
            reach |= int64(tables.reach[hole, game.marbles[player, slot]])
    return tables.hit_chance[uint64(reach)]


@helper
def exposure(tables: Tables, game: GameRecord, owner: int, source: int, target: int) -> tuple[float, float, float]:
    """The danger on `source`, the danger on `target`, and the change in threat from the one to the other.

    A danger is the chance that some rival can hit the marble in one round. A threat is the damage that the marble
    can expect to do in its next turn. One pass over the rivals' marbles serves all three.
    """
    safe_before = safe_after = 1.0
    threat, viewer, start, end = 0.0, uint64(owner), uint64(source), uint64(target)
    for count in range(tables.players - 1):
        other = other_player(owner, count)
        safe_before *= 1.0 - hit_chance(tables, game, other, uint64(tables.seen_by_rival[viewer, start, other]))
        safe_after *= 1.0 - hit_chance(tables, game, other, uint64(tables.seen_by_rival[viewer, end, other]))
        for slot in range(MAX_MARBLES):
            theirs = game.marbles[other, slot]
            hole = tables.seen_by_rival[other, theirs, viewer]
            if hole != end:
                change = tables.lone_hit_chance[end, hole] - tables.lone_hit_chance[start, hole]
                threat += change * stake(tables, int64(theirs))
    return 1.0 - safe_before, 1.0 - safe_after, threat


@helper
def damage(tables: Tables, game: GameRecord, owner: int, target: int) -> float:
    """The rolls that landing on `target` costs a rival; negative if it hits a partner."""
    victim = occupant(tables, game, owner, target)
    if victim == NOBODY:
        return 0.0
    loss = stake(tables, int64(tables.seen_by[owner, target, victim]))
    return -loss if tables.side[victim] == tables.side[owner] else loss


@helper
def home_gap(tables: Tables, game: GameRecord, owner: int, hole: int) -> int:
    """How many empty Home holes lie beyond a marble on `hole`, where later marbles cannot reach them."""
    gap = tables.center - 1 - hole
    for slot in range(MAX_MARBLES):
        gap -= (hole < game.marbles[owner, slot]) & (game.marbles[owner, slot] < tables.center)
    return gap * tables.is_home[hole]


@helper
def finishes(tables: Tables, game: GameRecord, owner: int, source: int, target: int) -> bool:
    """Whether a move brings `owner`'s last marble Home."""
    at_home = tables.is_home[target] - tables.is_home[source]
    for slot in range(tables.marbles & SHORT_LOOP):
        at_home += tables.is_home[game.marbles[owner, slot]]
    return at_home == tables.marbles


@helper
def rolls_left(tables: Tables, game: GameRecord, player: int) -> float:
    """The rolls that a player's marbles need to get Home, each counted as if it were alone."""
    total = 0.0
    for slot in range(tables.marbles):
        total += tables.rolls_left[game.marbles[player, slot]]
    return total


@helper
def lead(tables: Tables, game: GameRecord, side: int) -> float:
    """How far a side is ahead of the mean of the others, as a share of the whole race. Sums to zero."""
    total = 0.0
    for player in range(tables.players):
        weight = -1.0 if tables.side[player] == side else 1.0 / (tables.sides - 1)
        total += weight * rolls_left(tables, game, player)
    return total * tables.sides / (tables.players * tables.marbles * tables.rolls_left[BASE])
