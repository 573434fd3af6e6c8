"""Legal moves, making a move, and whose turn it is: the rules that need more than one marble."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..board import BASE
from .dice import CHOICES, FIRST_PLAYER, NEXT_DEAL, below, cast_die, choice_bits, draw
from .jit import count_bits, helper, lowest_bit, subroutine
from .layout import MAX_MARBLES, MAX_PLAYERS, NO_ACTION, NOBODY, State, Tables

NO_LIMIT = 1 << 62
wide: Any = np.int64  # helpers take 64-bit numbers only, so each is compiled once


@helper
def occupant(tables: Tables, game: State, owner: int, hole: int) -> int:
    """The other player whose marble is on `owner`'s hole, or NOBODY."""
    found = NOBODY
    for other in range(tables.players):
        theirs, there = tables.seen_by[owner, hole, other], False
        for slot in range(MAX_MARBLES):
            there |= game.marbles[other, slot] == theirs
        found = other if there else found
    return found


@helper
def is_protected(tables: Tables, hole: int) -> bool:
    """Whether another player's marble on `hole` cannot be landed on."""
    return tables.safe_stars and tables.is_star[hole] != 0


@helper
def rolls_again(tables: Tables, roll: int, moved: bool) -> bool:
    return roll == 6 and (moved or tables.unused_six_rolls_again)


@helper
def legal_actions(tables: Tables, game: State, owner: int, roll: int) -> int:
    """One bit for each action with which `owner`'s marbles can use `roll`."""
    legal = 0
    for marble in range(MAX_MARBLES):
        hole = game.marbles[owner, marble]
        # Only the first marble in Base has a move. Unused slots look like later ones, so they have none.
        routes = -1 if marble == 0 or hole != BASE else 0
        for slot in range(MAX_MARBLES):
            routes &= tables.open_routes[roll, hole, game.marbles[owner, slot]]
        legal |= routes << (marble * tables.routes)
    unchecked = legal if tables.safe_stars else 0
    while unchecked:
        action = lowest_bit(unchecked)
        unchecked &= unchecked - 1
        target = endpoints(tables, game, owner, roll, action)[1]
        if is_protected(tables, target) and occupant(tables, game, owner, target) != NOBODY:
            legal &= ~(1 << action)
    return legal


@helper
def endpoints(tables: Tables, game: State, owner: int, roll: int, action: int) -> tuple[int, int]:
    """The source and the target of a legal action."""
    source = wide(game.marbles[owner, tables.marble_of[action]])
    return source, wide(tables.target[roll, source, tables.route_of[action]])


@helper
def relocate(tables: Tables, game: State, owner: int, source: int, target: int) -> None:
    """Put one marble on another hole, keeping the marbles sorted."""
    slot = 0
    while game.marbles[owner, slot] != source:
        slot += 1
    while slot + 1 < tables.marbles and game.marbles[owner, slot + 1] < target:
        game.marbles[owner, slot] = game.marbles[owner, slot + 1]
        slot += 1
    while slot > 0 and game.marbles[owner, slot - 1] > target:
        game.marbles[owner, slot] = game.marbles[owner, slot - 1]
        slot -= 1
    game.marbles[owner, slot] = target


@helper
def is_finished(tables: Tables, game: State, player: int) -> bool:
    return game.marbles[player, 0] >= tables.home and game.marbles[player, tables.marbles - 1] < tables.center


@helper
def owner_for(tables: Tables, game: State, player: int) -> int:
    """Whose marbles `player` moves: its own, or once they are Home its next unfinished partner's."""
    owner = player
    while is_finished(tables, game, owner):
        owner += tables.sides
        if owner >= tables.players:
            owner -= tables.players
        if owner == player:
            break
    return owner


@helper
def use_roll(tables: Tables, game: State, action: int) -> None:
    """Make a legal move, or pass with NO_ACTION, and hand the die on without casting it."""
    roll, owner = wide(game.roll), wide(game.owner)
    game.roll = game.legal = 0
    if action != NO_ACTION:
        source, target = endpoints(tables, game, owner, roll, action)
        victim = occupant(tables, game, owner, target)
        if victim != NOBODY:
            relocate(tables, game, victim, wide(tables.seen_by[owner, target, victim]), wide(BASE))
        relocate(tables, game, owner, source, target)
        if is_finished(tables, game, owner_for(tables, game, owner)):
            game.winner = tables.side[owner]
            return
    if not rolls_again(tables, roll, action != NO_ACTION):
        game.player = game.player + 1 if game.player + 1 < tables.players else 0
        game.turns += 1
    game.owner = owner_for(tables, game, wide(game.player))


@helper
def show_roll(tables: Tables, game: State, roll: int) -> None:
    game.roll = roll
    game.legal = legal_actions(tables, game, wide(game.owner), roll)


@helper
def play(tables: Tables, game: State, action: int) -> None:
    """Use the roll and cast the next die."""
    use_roll(tables, game, action)
    if game.winner == NOBODY:
        show_roll(tables, game, cast_die(game))


@subroutine
def deal(tables: Tables, game: State) -> None:
    """Begin the game that `game.key` stands for, with the first die cast."""
    for player in range(MAX_PLAYERS):
        game.rolled[player] = 0
        for slot in range(MAX_MARBLES):
            game.marbles[player, slot] = BASE
    game.turns = game.decided = game.potential = 0
    game.winner, game.chosen = NOBODY, NO_ACTION
    game.choices = draw(game.key, CHOICES, 0)
    game.player = game.owner = below(draw(game.key, FIRST_PLAYER, 0), tables.players)
    show_roll(tables, game, cast_die(game))


@helper
def deal_next(tables: Tables, game: State) -> None:
    game.key = draw(game.key, NEXT_DEAL, 0)
    deal(tables, game)


@helper
def random_action(game: State) -> int:
    legal = wide(game.legal)
    for _ in range(below(choice_bits(game), count_bits(legal))):
        legal &= legal - 1
    return lowest_bit(legal)


@helper
def needs_decision(game: State, skip_forced: bool) -> bool:
    """Whether the player to move is to be asked. Its first move of a game is never skipped."""
    if skip_forced and game.decided >> game.player & 1:
        return game.legal & (game.legal - 1) != 0
    return game.legal != 0


@helper
def only_action(game: State) -> int:
    """What to do with a roll that offers no choice."""
    return lowest_bit(wide(game.legal)) if game.legal else NO_ACTION


@helper
def play_to_decision(tables: Tables, game: State, action: int, skip_forced: bool, max_turns: int) -> None:
    """Play `action`, then every roll about which nobody is to be asked."""
    if action != NO_ACTION:
        game.decided |= 1 << game.player
    while True:
        play(tables, game, action)
        if game.winner != NOBODY or game.turns >= max_turns or needs_decision(game, skip_forced):
            return
        action = only_action(game)
