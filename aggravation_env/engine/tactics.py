"""What a move is worth, in expected rolls. Scripted players and observations share these measures.

The chances of a hit count one turn, a six's extra roll included, and ignore blocked paths.
"""

from __future__ import annotations

from ..board import BASE
from .jit import helper
from .layout import MAX_MARBLES, NOBODY, GameRecord, Tables
from .moves import int64, occupant


@helper
def gain(tables: Tables, source: int, target: int) -> float:
    return tables.rolls_left[source] - tables.rolls_left[target]


@helper
def stake(tables: Tables, hole: int) -> float:
    """The rolls that a marble loses if it is sent to Base."""
    return tables.rolls_left[BASE] - tables.rolls_left[hole]


@helper
def hit_chance(tables: Tables, game: GameRecord, player: int, hole: int) -> float:
    """The chance that `player` can land on its `hole` in one turn."""
    reach = 0
    for slot in range(MAX_MARBLES):  # a fixed count unrolls; unused slots repeat the first marble
        reach |= int64(tables.reach[hole, game.marbles[player, slot if slot < tables.marbles else 0]])
    return tables.hit_chance[reach]


@helper
def danger(tables: Tables, game: GameRecord, owner: int, hole: int) -> float:
    """The chance that some rival can hit `owner`'s marble on `hole` in one round."""
    safe = 1.0
    for rival in range(tables.players):
        theirs = tables.seen_by[owner, hole, rival]
        if theirs >= 0 and tables.side[rival] != tables.side[owner]:
            safe *= 1.0 - hit_chance(tables, game, rival, int64(theirs))
    return 1.0 - safe


@helper
def damage(tables: Tables, game: GameRecord, owner: int, target: int) -> float:
    """The rolls that landing on `target` costs a rival; negative if it hits a partner."""
    victim = occupant(tables, game, owner, target)
    if victim == NOBODY:
        return 0.0
    loss = stake(tables, int64(tables.seen_by[owner, target, victim]))
    return -loss if tables.side[victim] == tables.side[owner] else loss


@helper
def threat_change(tables: Tables, game: GameRecord, owner: int, source: int, target: int) -> float:
    """How much more damage a marble can expect to do next turn from `target` than from `source`."""
    change = 0.0
    for rival in range(tables.players):
        if tables.side[rival] != tables.side[owner]:
            for slot in range(tables.marbles):
                theirs = int64(game.marbles[rival, slot])
                hole = tables.seen_by[rival, theirs, owner]
                if hole >= 0 and hole != target:
                    after, before = tables.reach[hole, target], tables.reach[hole, source]
                    change += (tables.hit_chance[after] - tables.hit_chance[before]) * stake(tables, theirs)
    return change


@helper
def home_gap(tables: Tables, game: GameRecord, owner: int, hole: int) -> int:
    """The empty Home holes that a marble on `hole` shuts off from those to come."""
    if not tables.is_home[hole]:
        return 0
    gap = tables.center - 1 - hole
    for slot in range(MAX_MARBLES):
        gap -= hole < game.marbles[owner, slot] < tables.center
    return gap


@helper
def finishes(tables: Tables, game: GameRecord, owner: int, source: int, target: int) -> bool:
    """Whether a move brings `owner`'s last marble Home."""
    at_home = tables.is_home[target] - tables.is_home[source]
    for slot in range(tables.marbles):
        at_home += tables.is_home[game.marbles[owner, slot]]
    return at_home == tables.marbles


@helper
def rolls_left(tables: Tables, game: GameRecord, player: int) -> float:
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
