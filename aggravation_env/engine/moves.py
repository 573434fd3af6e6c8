"""The rules that need more than one marble: blocking, hits, safe stars, whose turn it is, and winning.

The paths of a single marble come from `board.py`, through the tables. A set of actions is a number with a bit for each.
"""

from __future__ import annotations

from ..board import BASE
from .dice import CHOICE_SEED, FIRST_PLAYER, NEXT_GAME, below, cast_die, choice_bits, draw
from .intrinsics import count_bits, lowest_bit
from .jit import helper, int64, subroutine, uint64
from .layout import MAX_MARBLES, MAX_PLAYERS, NOBODY, PASS, SHORT_LOOP, UNDECIDED, GameRecord, Tables

_EACH_BYTE = 0x01010101


@helper
def use_roll(tables: Tables, game: GameRecord, action: int) -> None:
    """Make a legal move, or pass with PASS, and hand the die on without casting it."""
    roll, owner = int64(game.roll), int64(game.owner)
    game.roll = game.legal = 0
    if action != PASS:
        source, target = endpoints(tables, game, owner, roll, action)
        victim = occupant(tables, game, owner, target)
        if victim != NOBODY:
            relocate(tables, game, victim, int64(tables.seen_by[owner, target, victim]), int64(BASE))
        relocate(tables, game, owner, source, target)
        if is_finished(tables, game, owner_for(tables, game, owner)):
            game.winner = tables.side[owner]
            return
    if not rolls_again(tables, roll, action != PASS):
        game.player = game.player + 1 if game.player + 1 < tables.players else 0
        game.turns += 1
    game.owner = owner_for(tables, game, int64(game.player))


@helper
def show_roll(tables: Tables, game: GameRecord, roll: int) -> None:
    """Put a die on the table, and work out the legal actions."""
    game.roll, owner = roll, int64(game.owner)
    game.legal = legal_actions(tables, game, owner, unblocked_routes(tables, game, owner), roll)


@helper
def play(tables: Tables, game: GameRecord, action: int) -> None:
    """Use the roll and cast the next die."""
    use_roll(tables, game, action)
    if game.winner == NOBODY:
        show_roll(tables, game, cast_die(game))


@subroutine
def start_game(tables: Tables, game: GameRecord) -> None:
    """Begin the game that `game.key` stands for, with the first die cast."""
    for player in range(MAX_PLAYERS):
        game.rolled[player] = 0
        for slot in range(MAX_MARBLES):
            game.marbles[player, slot] = BASE
    game.turns = game.decided = game.potential = 0
    game.winner, game.chosen = NOBODY, UNDECIDED
    game.choices = draw(game.key, CHOICE_SEED, 0)
    game.player = game.owner = below(draw(game.key, FIRST_PLAYER, 0), tables.players)
    show_roll(tables, game, cast_die(game))


@helper
def start_next_game(tables: Tables, game: GameRecord) -> None:
    game.key = draw(game.key, NEXT_GAME, 0)
    start_game(tables, game)


@helper
def is_protected(tables: Tables, hole: int) -> bool:
    """Whether another player's marble on `hole` cannot be landed on."""
    return tables.safe_stars and tables.is_star[hole] != 0


@helper
def rolls_again(tables: Tables, roll: int, moved: bool) -> bool:
    return roll == 6 and (moved or tables.unused_six_rolls_again)


@helper
def is_finished(tables: Tables, game: GameRecord, player: int) -> bool:
    """Whether all of a player's marbles are Home."""
    return game.marbles[player, 0] >= tables.home and game.marbles[player, tables.marbles - 1] < tables.center


@helper
def owner_for(tables: Tables, game: GameRecord, player: int) -> int:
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
def occupant(tables: Tables, game: GameRecord, owner: int, hole: int) -> int:
    """The other player whose marble is on `owner`'s hole, or NOBODY."""
    found = NOBODY
    for other in range(tables.players & SHORT_LOOP):
        slots = 0
        for slot in range(MAX_MARBLES):
            slots |= int64(game.marbles[other, slot]) << 8 * slot
        # All four slots are compared at once: a byte that matches becomes zero, and borrows when 1 is taken off.
        differences = slots ^ (tables.seen_by[uint64(owner), uint64(hole), other] & 0xFF) * _EACH_BYTE
        found = other if (differences - _EACH_BYTE) & ~differences & _EACH_BYTE << 7 else found
    return found


@helper
def unblocked(tables: Tables, game: GameRecord, owner: int, marble: int) -> int:
    """The routes of one marble that `owner`'s own marbles leave open: a byte for each roll, a bit for each route."""
    hole = game.marbles[owner, marble]
    # Only the first marble in Base has a move. Unused slots look like later ones, so they have none.
    routes = -1 if marble == 0 or hole != BASE else 0
    for slot in range(MAX_MARBLES):
        routes &= tables.open_routes[hole, game.marbles[owner, slot]]
    return routes


@helper
def unblocked_routes(tables: Tables, game: GameRecord, owner: int) -> tuple[int, int, int, int]:
    """The `unblocked` routes of each of `owner`'s four slots."""
    return (
        unblocked(tables, game, owner, int64(0)),
        unblocked(tables, game, owner, int64(1)),
        unblocked(tables, game, owner, int64(2)),
        unblocked(tables, game, owner, int64(3)),
    )


@helper
def open_actions(tables: Tables, routes: tuple[int, int, int, int], roll: int) -> int:
    """One bit for each action that `unblocked_routes` leave for `roll`, whatever other players' marbles do."""
    actions = 0
    for marble in range(MAX_MARBLES):
        actions |= (routes[marble] >> 8 * roll & 0xFF) << (marble * tables.routes)
    return actions


@helper
def legal_actions(tables: Tables, game: GameRecord, owner: int, routes: tuple[int, int, int, int], roll: int) -> int:
    """One bit for each action with which `owner`'s marbles can use `roll`, given their `unblocked_routes`."""
    legal = open_actions(tables, routes, roll)
    unchecked = legal if tables.safe_stars else 0
    while unchecked:
        action = lowest_bit(unchecked)
        unchecked &= unchecked - 1
        target = endpoints(tables, game, owner, roll, action)[1]
        if is_protected(tables, target) and occupant(tables, game, owner, target) != NOBODY:
            legal &= ~(1 << action)
    return legal


@helper
def endpoints(tables: Tables, game: GameRecord, owner: int, roll: int, action: int) -> tuple[int, int]:
    """The source and the target of a legal action."""
    source = int64(game.marbles[uint64(owner), tables.marble_of[uint64(action)]])
    return source, int64(tables.target[uint64(roll), source, tables.route_of[uint64(action)]])


@helper
def holes_after(game: GameRecord, player: int, source: int, target: int) -> tuple[int, int, int, int]:
    """A player's four slots once its first marble on `source` is on `target`."""
    holes = game.marbles
    a, b, c, d = int64(holes[player, 0]), int64(holes[player, 1]), int64(holes[player, 2]), int64(holes[player, 3])
    in_a, in_b, in_c = a == source, b == source, c == source
    return (
        a + (target - a) * in_a,
        b + (target - b) * (in_b & ~in_a),
        c + (target - c) * (in_c & ~(in_a | in_b)),
        d + (target - d) * ~(in_a | in_b | in_c),
    )


@helper
def _ordered(a: int, b: int) -> tuple[int, int]:
    return a if a < b else b, b if a < b else a


@helper
def in_order(a: int, b: int, c: int, d: int) -> tuple[int, int, int, int]:
    a, b = _ordered(a, b)
    c, d = _ordered(c, d)
    a, c = _ordered(a, c)
    b, d = _ordered(b, d)
    b, c = _ordered(b, c)
    return a, b, c, d


@helper
def relocate(tables: Tables, game: GameRecord, owner: int, source: int, target: int) -> None:
    """Put one marble on another hole, keeping the marbles sorted. It has no branch, as none could be predicted."""
    a, b, c, d = holes_after(game, owner, source, target)
    # Unused slots count as 256, so that they stay last. In a byte that is 0 again.
    b, c, d = b + 256 * (tables.marbles < 2), c + 256 * (tables.marbles < 3), d + 256 * (tables.marbles < 4)
    holes = game.marbles
    holes[owner, 0], holes[owner, 1], holes[owner, 2], holes[owner, 3] = in_order(a, b, c, d)


@helper
def random_action(game: GameRecord) -> int:
    legal = int64(game.legal)
    for _ in range(below(choice_bits(game), count_bits(legal))):
        legal &= legal - 1
    return lowest_bit(legal)


@helper
def has_choice(game: GameRecord) -> bool:
    return game.legal & (game.legal - 1) != 0


@helper
def is_legal(game: GameRecord, action: int) -> bool:
    """Whether an action, or PASS, may be played. A finished game takes a pass, and stays as it is."""
    return game.legal >> action & 1 != 0 if action != PASS else game.legal == 0


@helper
def only_action(game: GameRecord) -> int:
    """What to do with a roll that offers no choice."""
    return lowest_bit(int64(game.legal)) if game.legal else PASS
