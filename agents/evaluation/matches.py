"""Matches between one player and its opponents, with duplicate dice."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from aggravation_env.checks import whole_number
from aggravation_env.files import PathLike
from aggravation_env.players.base import BatchPlayer
from aggravation_env.players.scripted import SCRIPTED
from aggravation_env.rules import Rules, require_rules

from ..players.loading import PlayerSpec, load_player, rules_for
from ..progress import progress_bar
from ..seeds import Use, derive_seed
from ..workers import Workers, open_workers
from .games import Table
from .luck import LuckSpec, estimator_for
from .results import MatchResult, Tally
from .scoring import Match, Stretch, play_stretch, stretches

MAX_GAMES = 10**9
MAX_RECORDS = 100_000

OpponentSpec: TypeAlias = PlayerSpec | Sequence[PlayerSpec]


def listed(opponents: Any) -> list[Any]:
    return list(opponents) if isinstance(opponents, list | tuple) else [opponents]


def seat_players(player: PlayerSpec, opponents: OpponentSpec, rules: Rules) -> Table:
    """The table for one opponent in all other sides, one for each other side, or one for each other seat."""
    loaded: dict[object, BatchPlayer] = {}
    entrants = []
    for spec in [player, *listed(opponents)]:
        key = spec if isinstance(spec, str | os.PathLike) else id(spec)
        loaded[key] = loaded.get(key) or load_player(spec, rules)
        entrants.append(loaded[key])
    if len(entrants) == 2:
        entrants += entrants[1:] * (rules.sides - 2)
    if len(entrants) not in (rules.sides, rules.players):
        teams = f", {rules.sides - 1} (one for each other team)" if rules.teams else ""
        raise ValueError(
            f"{len(entrants) - 1} opponents do not fill a table of {rules.players}. Give 1{teams} or "
            f"{rules.players - 1} (one for each other seat)."
        )
    return Table(rules, tuple(entrants) * (rules.players // len(entrants)), len(entrants))


def run_match(
    match: Match,
    games: int,
    seed: int,
    workers: Workers,
    on_stretch: Callable[[range, Stretch], None] | None = None,
) -> MatchResult:
    """Play a match. `seed` is only reported: the dice come from the match's own."""
    tally = Tally(match)
    for stretch, numbers in zip(workers.map(play_stretch, match, stretches(games)), stretches(games), strict=True):
        tally.add(stretch)
        if on_stretch:
            on_stretch(numbers, stretch)
    return tally.result(seed)


def evaluate_many(
    player: PlayerSpec,
    opponents: Sequence[OpponentSpec] = SCRIPTED,
    rules: Rules | None = None,
    games: int = 10_000,
    seed: int = 0,
    *,
    luck: LuckSpec = "auto",
    record: PathLike | None = None,
    threads: int | None = None,
    ray: bool | str = False,
    progress: bool = False,
) -> list[MatchResult]:
    """One `evaluate` for each entry of `opponents`, all on the same dice. By default, the scripted ladder."""
    games = whole_number("games", games, 1, MAX_RECORDS if record else MAX_GAMES)
    dice, entries = derive_seed(seed, Use.EVALUATION), listed(opponents)
    everyone = [player, *(spec for entry in entries for spec in listed(entry))]
    rules = rules_for(everyone) if rules is None else require_rules(rules)
    player = load_player(player, rules)
    tables = [seat_players(player, entry, rules) for entry in entries]
    estimator = estimator_for(luck, rules, games * len(tables))
    if record and Path(record).exists() and (not Path(record).is_dir() or any(Path(record).iterdir())):
        raise FileExistsError(f"{record} already holds something. Record into a new or empty folder.")
    results = []
    with open_workers(threads, ray) as workers, progress_bar("Playing", progress) as report:
        for index, table in enumerate(tables):

            def on_stretch(numbers: range, stretch: Stretch, index: int = index, table: Table = table) -> None:
                report((index + numbers.stop / games) / len(tables), f"against {table.players[1].name}")
                if record:
                    _save_records(table, stretch, Path(record), index * games + numbers.start)

            results.append(run_match(Match(table, dice, estimator, bool(record)), games, seed, workers, on_stretch))
    return results


def evaluate(
    player: PlayerSpec,
    opponents: OpponentSpec = "expert",
    rules: Rules | None = None,
    games: int = 10_000,
    seed: int = 0,
    *,
    luck: LuckSpec = "auto",
    record: PathLike | None = None,
    threads: int | None = None,
    ray: bool | str = False,
    progress: bool = False,
) -> MatchResult:
    """Play `games` games, each deal once from every seat. Players are whatever `load_player` takes.

    A list of `opponents` makes a mixed table. Without `rules`, the first checkpoint brings its own. `luck`
    is the value estimate for the adjusted rate, and `record` a folder for the games' records.
    """
    return evaluate_many(
        player,
        [opponents],
        rules,
        games,
        seed,
        luck=luck,
        record=record,
        threads=threads,
        ray=ray,
        progress=progress,
    )[0]


def _save_records(table: Table, stretch: Stretch, folder: Path, first_number: int) -> None:
    from aggravation_env.record import record_of

    count = table.rules.players
    for index, rolls in enumerate(stretch.rolls):
        seat = int(stretch.seat[index])
        names = [table.players[(player - seat) % count].name for player in range(count)]
        record = record_of(table.rules, names, (seat + int(stretch.beginner[index])) % count, rolls.tolist())
        record.save(folder / f"game-{first_number + index:06}.txt")
