"""Round robins. Each player meets a table of copies of each other, which is fair for any table size."""

from __future__ import annotations

import contextlib
import dataclasses
import random
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import Rules
from aggravation_env.common.files import PathLike, user_path
from aggravation_env.common.progress import progress_bar
from aggravation_env.common.reportable import Reportable

from ..seeds import Purpose, derive_seed
from ..workers import open_workers
from .lineup import lineup_of
from .ratings import fit_ratings
from .round_robin import ANCHOR, Outcomes, Pair, RoundRobin
from .scoring import Match, chunks, play_chunk
from .statistics import Interval, Sums, rate_interval
from .stored_matches import stored_matches


@dataclasses.dataclass(frozen=True)
class Rating:
    player: str
    rating: float
    interval: Interval
    steps: int | None  # of training, for a checkpoint


@dataclasses.dataclass(frozen=True)
class Pairing:
    """One player against a table of copies of the other."""

    player: str
    opponent: str
    games: int
    wins: int
    win_rate: float
    interval: Interval


@dataclasses.dataclass(frozen=True)
class TournamentResult(Reportable):
    """What `tournament` found.

    Attributes:
        rules: The rules.
        seed: The seed that was asked for.
        ratings: Best first: each `player` with its `rating` on the Elo scale, where random has 0, the 95%
            `interval`, and for a checkpoint its training `steps`.
        cross_table: Each `player` against copies of each `opponent`: `games`, `wins`, `win_rate` and `interval`.
        settings: The `settings` of each player.
        matches: How many matches the tournament has.
        reused: How many of them were taken from `out`, and not played by this call.
    """

    rules: Rules
    seed: int
    ratings: tuple[Rating, ...]
    cross_table: tuple[Pairing, ...]
    settings: tuple[dict[str, Any], ...]
    matches: int = dataclasses.field(default=0, compare=False)
    reused: int = dataclasses.field(default=0, compare=False)


def _play_part(plan: RoundRobin, task: tuple[Pair, range]) -> np.ndarray:
    """In how many deals the lone player won 0, 1, ... games. Each match has dice of its own."""
    (lone, copied), numbers = task
    lineup = lineup_of(plan.entrants[lone].player, plan.entrants[copied].player, plan.rules)
    chunk = play_chunk(Match(lineup, derive_seed(plan.seed, Purpose.TOURNAMENT, lone, copied)), numbers)
    return np.bincount(chunk.by_deal(chunk.won)[0].astype(np.int64), minlength=plan.rules.sides + 1)


def tournament(
    players: Sequence[Any],
    rules: Rules | None = None,
    games: int = 2000,
    seed: int = 0,
    *,
    out: PathLike | None = None,
    threads: int | None = None,
    ray: bool | str = False,
    progress: bool = False,
    network: Any = None,
) -> TournamentResult:
    """Rate players in a round robin, in which each meets a table of copies of each other.

    Args:
        players: Anything that `load_player` takes. A run folder enters all of its checkpoints, and a sweep
            folder the best of each run. Players of the same name are numbered.
        rules: The rules; by default those of `rules_for`.
        games: How many games for each pairing.
        seed: Fixes the dice and all random choices.
        out: A folder in which finished matches are kept, so that the same call goes on where it stopped. A match
            is reused only if both players are certain to be unchanged. What is replaced moves to a subfolder.
        threads: How many threads to use; by default one for each core. They never change a result.
        ray: True to run on a local Ray, or the address of a cluster.
        progress: Show a progress bar on stderr.
        network: As in `load_player`, for checkpoints of your own network.

    Raises:
        InputError: An argument is not as described, or a player does not fit the rules.
        PlayerError: A user's player failed or chose an illegal action.
    """
    plan = RoundRobin.gather(players, rules, games, seed, network=network)
    return play_tournament(plan, None if out is None else user_path(out, "out"), threads, ray, progress)


def play_tournament(
    plan: RoundRobin, out: Path | None, threads: int | None, ray: bool | str, progress: bool
) -> TournamentResult:
    schedule = plan.schedule()
    with stored_matches(out, plan) as stored:
        reused, to_play = len(stored.outcomes), [pair for pair in schedule if pair not in stored.outcomes]
        random.Random(0).shuffle(to_play)  # so that the first matches are a fair guide to the time that all will take
        if progress:
            print(f"Tournament: {reused:,} of {len(schedule):,} matches are reused.", *stored.notes, file=sys.stderr)
        with open_workers(threads, ray) as workers, progress_bar("Tournament", progress) as report:
            parts = workers.map(_play_part, plan, ((pair, part) for pair in to_play for part in chunks(plan.games)))
            with contextlib.closing(parts):
                for done, pair in enumerate(to_play):
                    deals = np.zeros(plan.rules.sides + 1, np.int64)
                    for numbers in chunks(plan.games):
                        deals += next(parts)
                        note = f"{reused + done:,} of {len(schedule):,} matches"
                        report((done + numbers.stop / plan.games) / len(to_play), note)
                    stored.add(pair, deals.tolist())
    return _result(plan, {pair: stored.outcomes[pair] for pair in schedule}, reused)


def _result(plan: RoundRobin, outcomes: Outcomes, reused: int) -> TournamentResult:
    names, sides = [entrant.player.name for entrant in plan.entrants], plan.rules.sides
    ratings, intervals = fit_ratings(
        outcomes, len(names), names.index(ANCHOR), derive_seed(plan.seed, Purpose.TOURNAMENT)
    )
    rated = [
        Rating(name, float(rating), (float(low), float(high)), entrant.steps)
        for name, rating, (low, high), entrant in zip(names, ratings, intervals, plan.entrants, strict=True)
    ]
    both_ways = {(copied, lone): deals[::-1] for (lone, copied), deals in outcomes.items()} | outcomes
    cross_table = []
    for (lone, copied), deals in sorted(both_ways.items()):
        wins, won = Sums(), np.arange(sides + 1)
        wins.add(won, np.full(len(won), sides), np.array(deals))
        cross_table.append(
            Pairing(names[lone], names[copied], wins.games, round(wins.total), wins.mean, rate_interval(wins))
        )
    settings = tuple(entrant.player.settings for entrant in plan.entrants)
    return TournamentResult(
        plan.rules,
        plan.seed,
        tuple(sorted(rated, key=lambda entry: -entry.rating)),
        tuple(cross_table),
        settings,
        len(outcomes),
        reused,
    )
