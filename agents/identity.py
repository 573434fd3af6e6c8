"""How a player is known again: by its name, by the bytes of its files, or by its moves in fixed positions."""

from __future__ import annotations

import enum
import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from aggravation_env import GameBatch, InputError, LoadedPlayer, Rules, States, load_player, make_player, player_names
from aggravation_env.formats.checkpoint import V1, V1_FILES, V2
from aggravation_env.formats.model import split_depth
from aggravation_env.formats.runs import LATEST, checkpoint_in

RECORDED = slice(None, None, 8)  # the fixed positions by which checkpoints know a user's observation or player


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@functools.lru_cache(maxsize=8)
def fixed_positions(rules: Rules) -> States:
    """Decisions from all stages of random games. Stored runs know networks and players by them: never change them."""
    batch, found = GameBatch(rules, 64, seed=range(64), skip_forced=True), []
    for step in range(200):
        batch.step(batch.random_actions())
        if step % 25 == 24:
            found.append(batch.states)
    return States.concatenate(reversed(found))


def repeatable_moves(player: LoadedPlayer) -> bytes | None:
    """The player's moves in the fixed positions. None if it makes others when it is asked again."""
    states = fixed_positions(player.rules)
    try:
        first, second = (load_player(player, seed=0).act(states).tobytes() for _ in range(2))
    except InputError:  # a pool cannot be asked about a position
        return None
    return first if first == second else None


def without_depth(name: str) -> str:
    return split_depth(name)[0]


def _versioned(name: str, rules: Rules) -> str:
    """`name`, with "champion" spelt out as the version that it stands for under `rules`."""
    return name.replace("champion", V1 if rules in V1_FILES else V2) if without_depth(name) == "champion" else name


class Kinship(enum.IntEnum):
    """How near a player is to the one that a name stands for."""

    NONE = 0
    SAME_RUN = 1
    OTHER_DEPTH = 2
    SAME = 3


def kinship(player: LoadedPlayer, name: str) -> Kinship:
    """For a `name` in a game record. A path may be spelt in any way, and nothing is loaded from it."""
    stem, depth = split_depth(name)
    same = Kinship.SAME if (depth or 0) == player.depth else Kinship.OTHER_DEPTH
    if _versioned(stem, player.rules) == _versioned(without_depth(player.name), player.rules):
        return same
    if player.source is None or not stem or stem in player_names():
        return Kinship.NONE
    # A relative path that leads nowhere from here was typed in another folder: one above the player's file.
    source = player.source.resolve()
    folders = [Path()] if os.path.exists(stem) else [*player.source.absolute().parents, *source.parents]
    for path in filter(os.path.exists, (folder / (stem + end) for folder in folders for end in ("", ".zip"))):
        is_run = os.path.isfile(path / LATEST)
        if source.samefile(checkpoint_in(path) if is_run else path):
            return same
        if is_run and any(map(path.samefile, source.parents)):
            return Kinship.SAME_RUN
    return Kinship.NONE


def is_built_in(player: LoadedPlayer) -> bool:
    """Whether it is the built-in player of its name. A user's function may be called `expert` too."""
    name = without_depth(player.name)
    if player.source is not None or name not in player_names():
        return False
    try:
        return type(player) is type(make_player(name, player.rules))
    except InputError:  # the built-in one cannot play these rules
        return False


def require_no_coalition(players: Iterable[LoadedPlayer], where: str) -> None:
    for player in players:
        if any(member.is_coalition for member in player.members):
            raise InputError(f"{player.name} plays as a coalition, and cannot be in {where}. Use evaluate for it.")


def require_one_player(player: LoadedPlayer, advice: str) -> None:
    if player.members != (player,):
        raise InputError(f"{player.name} is several players. {advice}, such as {player.members[0].name}.")


def champion_was_v1(name: str, rules: Rules) -> bool:
    """Whether `name`, with any depth, stands for champion-v2 now, and for champion-v1 in files of release 0.1.0."""
    return without_depth(name) == "champion" and V1 in player_names(rules) and rules not in V1_FILES
