"""Who plays in a match."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

from aggravation_env import InputError, LoadedPlayer, Rules, fill_seats, load_player, load_players
from aggravation_env.common.checkpoint import REPORT, runs_of_sweep
from aggravation_env.common.checks import listed


class Lineup(NamedTuple):
    """Players in turn order. The first, with its side, is the one being judged."""

    rules: Rules
    players: tuple[LoadedPlayer, ...]
    rotations: int  # games on the same dice: the players move on by one seat from each to the next


def lineup_of(player: Any, opponents: Any, rules: Rules) -> Lineup:
    """With one opponent for all other sides, one for each other side, or one for each other seat."""
    judged, named = load_player(player, rules), listed(opponents)
    others = fill_seats(named[0] if len(named) == 1 else named, rules, partner=judged)
    return Lineup(rules, (judged, *others), rules.players if len(named) == len(others) else rules.sides)


def _is_sweep(player: LoadedPlayer) -> bool:
    return player.source is not None and player.source.is_dir()


def require_each_once(players: list[Any]) -> None:
    """Copies of one player agree with each other, which would narrow the interval over seeds."""
    keys = [player if isinstance(player, str) else id(player) for player in players]
    for number, key in enumerate(keys, start=1):
        if (first := keys.index(key) + 1) < number:
            raise InputError(
                f"One player is given twice, as number {first} and number {number}, but counts as one seed. Give each "
                "player once."
            )


def seeds_of(player: Any, rules: Rules) -> tuple[str, list[LoadedPlayer], bool]:
    """What to call a player, a list of them or a sweep; the players to judge; and whether they count as seeds."""
    if isinstance(player, list | tuple) and not player:
        raise InputError("The list of players is empty. Give one player for each seed.")
    require_each_once(listed(player))
    loaded = load_players(listed(player), rules)
    seeds = [seed for one in loaded for seed in (one.members if _is_sweep(one) else [one])]
    known = [(seed.source.resolve(), seed.name.partition(":")[2]) if seed.source else id(seed) for seed in seeds]
    for index, seed in enumerate(seeds):
        if known[index] in known[:index]:
            raise InputError(f"{seed.name} is given twice, but counts as one seed. Give each player once.")
    runs = (run for one in loaded if one.source and _is_sweep(one) for run in runs_of_sweep(one.source))
    if unfinished := [str(run) for run in runs if not (run / REPORT).is_file()]:
        warnings.warn(f"These runs have not finished, and count as they stand: {', '.join(unfinished)}.", stacklevel=3)
    return ", ".join(one.name for one in loaded), seeds, isinstance(player, list | tuple) or _is_sweep(loaded[0])


def one_player(player: Any, rules: Rules, what: str) -> LoadedPlayer:
    """The interval of a single match says nothing about how seeds differ."""
    loaded = None if isinstance(player, list | tuple) else load_player(player, rules)
    if loaded is None or _is_sweep(loaded):
        raise InputError(f"{what} is of single players, and not of seeds. Name one run, or evaluate the seeds alone.")
    return loaded
