"""The kernels behind `States`. They work on positions, and cast no dice."""

from __future__ import annotations

import numpy as np

from ..rules import Rules
from .intrinsics import count_bits, lowest_bit
from .jit import helper, int64, kernel
from .layout import GAME, MAX_MARBLES, MAX_PLAYERS, NOBODY, PASS, UNDECIDED, GameRecord, Tables, copy_of
from .moves import endpoints, is_finished, is_legal, occupant, only_action, owner_for, show_roll, use_roll
from .tables import tables_for

KEY_BYTES = MAX_PLAYERS * MAX_MARBLES + 2
MOVE_FIELDS = 5


def positions_from(rules: Rules, marbles: np.ndarray, player: np.ndarray, roll: np.ndarray) -> np.ndarray:
    """GAME records for sorted marbles [row, player, marble] that can exist."""
    games = np.zeros(len(marbles), GAME)
    games["marbles"][:, : rules.players, : rules.marbles] = marbles
    games["player"], games["roll"], games["chosen"] = player, roll, UNDECIDED
    complete_positions(tables_for(rules), games)
    return games


@kernel
def complete_positions(tables: np.ndarray, games: np.ndarray) -> None:
    """Work out the rest of each game from its marbles, player and roll."""
    for game in games:
        game.winner = NOBODY
        for side in range(tables[0].sides):
            if is_finished(tables[0], game, owner_for(tables[0], game, side)):
                game.winner, game.roll = side, 0
        game.owner = owner_for(tables[0], game, int64(game.player))
        show_roll(tables[0], game, int64(game.roll))


def positions_of(games: np.ndarray) -> np.ndarray:
    """Copies of games that say nothing of the dice to come."""
    copies = copy_of(games)
    copies["key"] = copies["choices"] = 0
    return copies


def position_keys(games: np.ndarray) -> np.ndarray:
    """Marbles, roll and player as bytes. NumPy drops zeros at the end of a string, so the last byte is never one."""
    keys = np.empty((len(games), KEY_BYTES), np.uint8)
    keys[:, :-2] = games["marbles"].reshape(len(games), KEY_BYTES - 2)
    keys[:, -2], keys[:, -1] = games["roll"], games["player"] + 1
    return keys.view(f"S{KEY_BYTES}")[:, 0]


@kernel
def show_rolls(tables: np.ndarray, games: np.ndarray, copies: int, rolls: np.ndarray, out: np.ndarray) -> None:
    """Repeat each game `copies` times in `out`, and give each copy its die from `rolls`."""
    for row in range(len(games)):
        for at in range(copies * row, copies * (row + 1)):
            out[at] = games[row]
            if games[row].winner == NOBODY:
                show_roll(tables[0], out[at], rolls[at])


@kernel
def first_unrolled(games: np.ndarray) -> int:
    for row in range(len(games)):
        if games[row].roll == 0 and games[row].winner == NOBODY:
            return row
    return -1


@kernel
def first_illegal(games: np.ndarray, actions: np.ndarray) -> int:
    """The first game that does not allow its action. Before the roll, none is allowed."""
    for row in range(len(games)):
        game = games[row]
        if not is_legal(game, actions[row]) or (game.roll == 0 and game.winner == NOBODY):
            return row
    return -1


@kernel
def use_rolls(tables: np.ndarray, games: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(games)):
        if games[row].winner == NOBODY:
            use_roll(tables[0], games[row], actions[row])


@kernel
def count_successors(games: np.ndarray) -> int:
    count = 0
    for game in games:
        count += max(count_bits(int64(game.legal)), 1)
    return count


@kernel
def list_successors(
    tables: np.ndarray, games: np.ndarray, parents: np.ndarray, actions: np.ndarray, children: np.ndarray
) -> None:
    """Fill in each legal action of each game, or its pass, with the row of that game and the afterstate."""
    child = 0
    for row in range(len(games)):
        legal, action = int64(games[row].legal), only_action(games[row])
        while True:
            parents[child], actions[child], children[child] = row, action, games[row]
            if games[row].winner == NOBODY:
                use_roll(tables[0], children[child], action)
            child += 1
            legal &= legal - 1
            if not legal:
                break
            action = lowest_bit(legal)


@kernel
def pick_best(
    tables: np.ndarray, games: np.ndarray, parents: np.ndarray, values: np.ndarray, against_seat: bool, best: np.ndarray
) -> None:
    """For each game, the child with the highest value for the mover's side. Ties go to the highest action.

    With `against_seat`, the rivals of the game's `seat` take the child with the lowest value for that seat's side.
    """
    for child in range(len(parents)):
        row = parents[child]
        own = tables[0].side[games[row].player]
        side = tables[0].side[games[row].seat] if against_seat else own
        sign = 1 if side == own else -1
        if child == 0 or parents[child - 1] != row or sign * values[child, side] >= sign * values[best[row], side]:
            best[row] = child


@helper
def describe_move(tables: Tables, game: GameRecord, action: int, out: np.ndarray, column: int) -> None:
    """Fill a column of `out` with the move's owner, source, target, victim and number of star hops."""
    owner, hops = int64(game.owner), 0
    source = target = victim = NOBODY
    if action != PASS:
        source, target = endpoints(tables, game, owner, int64(game.roll), action)
        victim = occupant(tables, game, owner, target)
        hops = int64(tables.route_of[action]) * (max(source, target) != tables.center)
    at = np.uint64(column)
    out[0, at], out[1, at], out[2, at], out[3, at], out[4, at] = owner, source, target, victim, hops


@kernel
def describe_moves(tables: np.ndarray, games: np.ndarray, actions: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(games)):
        describe_move(tables[0], games[row], actions[row], out, row)
