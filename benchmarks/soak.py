"""Random play under every combination of options, with invariants checked after each roll.

Usage: python benchmarks/soak.py [ROLLS]
"""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

from aggravation_env import GameBatch, Rules
from aggravation_env.engine.jit import helper, kernel
from aggravation_env.engine.layout import NOBODY
from aggravation_env.engine.moves import only_action, play, random_action, start_next_game
from aggravation_env.engine.tables import tables_for

FAULTS = ["", "a hole is off the board", "own marbles are unsorted or share a hole", "two players share a hole"]
FAULTS += ["the winner is wrong", "the die or the player is wrong", "a game does not end"]


@helper
def fault(tables, game, seats):
    """Worked out from the holes' numbers, not from the tables that the engine moves by."""
    low = high = unfinished = 0  # one bit for each shared place, and for each side
    for player in range(tables.players):
        last = 0
        for slot in range(4):
            hole = game.marbles[player, slot] + 0
            if hole > (tables.center if slot < tables.marbles else 0):
                return 1
            if slot < tables.marbles:
                if last and hole <= last:
                    return 2
                last = hole
                if not tables.home <= hole < tables.center:
                    unfinished |= 1 << tables.side[player]
                    if hole:
                        place = hole if hole == tables.center else (hole + 14 * seats[player]) % tables.home
                        taken = low >> place if place < 60 else high >> (place - 60)
                        if taken & 1 == 1:
                            return 3
                        low, high = (low | 1 << place, high) if place < 60 else (low, high | 1 << (place - 60))
    if (1 << tables.sides) - 1 - unfinished != (0 if game.winner == NOBODY else 1 << game.winner):
        return 4
    if game.player >= tables.players or game.roll > 6 or (game.roll == 0) != (game.winner != NOBODY):
        return 5
    return 6 if game.turns > 1_000_000 else 0


@kernel
def soak(tables, games, seats, rolls):
    game = games[0]
    for _ in range(rolls):
        play(tables[0], game, random_action(game) if game.legal else only_action(game))
        found = fault(tables[0], game, seats)
        if found > 0:
            return found
        if game.winner != NOBODY:
            start_next_game(tables[0], game)
    return 0


def every_variant():
    exits, flags = ("any", "home"), (True, False)
    for options in itertools.product(range(2, 7), (4, 6), range(1, 5), exits, exits, flags, flags, flags, (None, 2, 3)):
        try:
            yield Rules(*options)
        except ValueError:
            continue


if __name__ == "__main__":
    variants = list(every_variant())
    each = -(-int(float(sys.argv[1]) if sys.argv[1:] else 1e9) // len(variants))

    def run(seed):
        rules = variants[seed]
        batch = GameBatch(rules, 1, seed)
        if found := soak(tables_for(rules), batch._games, (*rules.seats, 0, 0, 0, 0)[:6], each):
            sys.exit(f"{FAULTS[found]}: {batch.game(0)!r}")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, range(len(variants))))
    print(f"{each * len(variants):,} rolls under {len(variants):,} sets of rules, and no invariant broken")
