"""Know a player again: by its file, by its moves, or by its code and all the data that this can reach."""

from __future__ import annotations

import functools
import hashlib

from aggravation_env import GameBatch, InputError, LoadedPlayer, Rules, States, load_player

from .reachable import digest_of_reachable, files_read


@functools.lru_cache(maxsize=8)
def fixed_positions(rules: Rules) -> States:
    """Decisions from all stages of random games. Stored runs know networks and players by them: never change them."""
    batch, found = GameBatch(rules, 64, seed=range(64), skip_forced=True), []
    for step in range(200):
        batch.step(batch.random_actions())
        if step % 25 == 24:
            found.append(batch.states)
    return States.concatenate(reversed(found))


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def repeatable_moves(player: LoadedPlayer) -> bytes | None:
    """Its moves in the fixed positions, unless they differ when it is asked again."""
    states = fixed_positions(player.rules)
    try:
        first, second = (load_player(player, seed=0).act(states).tobytes() for _ in range(2))
    except InputError:  # a pool cannot be asked about a position
        return None
    return first if first == second else None


def digest_of_code(player: LoadedPlayer) -> str | None:
    """Equal for players that do the same, and None where that cannot be told.

    Moves alone would miss a change that shows in few positions. Code and data alone would miss what a library keeps.
    """
    moves = [repeatable_moves(member) for member in player.members]
    if None in moves:
        return None
    with files_read() as files:  # what is read only once is in memory by now
        for member in player.members:
            load_player(member, seed=0).act(fixed_positions(player.rules))
    reachable = digest_of_reachable((moves, load_player(player, seed=0)), files)
    return digest_of(reachable) if reachable else None
