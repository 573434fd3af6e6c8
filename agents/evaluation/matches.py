"""Matches between one player and its opponents, with duplicate dice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from aggravation_env import SCRIPTED_PLAYERS, Rules, load_player, rules_for
from aggravation_env.common.checks import whole_number
from aggravation_env.common.files import PathLike
from aggravation_env.common.progress import progress_bar

from ..seeds import Purpose, derive_seed
from ..workers import Workers, open_workers
from .lineup import Lineup, lineup_of, listed
from .luck import luck_judge
from .results import MatchResult, Tally
from .scoring import Chunk, Match, chunks, play_chunk

MAX_GAMES = 10**9
MAX_RECORDS = 100_000


def run_match(
    match: Match,
    games: int,
    seed: int,
    workers: Workers,
    on_chunk: Callable[[range, Chunk], None] | None = None,
) -> MatchResult:
    """Play a match. `seed` is only reported: the dice come from the match's own."""
    tally = Tally(match)
    for chunk, numbers in zip(workers.map(play_chunk, match, chunks(games)), chunks(games), strict=True):
        tally.add(chunk)
        if on_chunk:
            on_chunk(numbers, chunk)
    return tally.result(seed)


def evaluate_many(
    player: Any,
    opponents: Sequence[Any] = SCRIPTED_PLAYERS,
    rules: Rules | None = None,
    games: int = 10_000,
    seed: int = 0,
    *,
    luck: Any = "auto",
    record: PathLike | None = None,
    threads: int | None = None,
    ray: bool | str = False,
    progress: bool = False,
) -> list[MatchResult]:
    """One `evaluate` for each entry of `opponents`, all on the same dice.

    Args:
        player: Anything that `load_player` takes.
        opponents: For each match, what `evaluate` takes as its opponents. By default every scripted player.
        rules: As in `evaluate`.
        games: How many games to play in each match.
        seed: As in `evaluate`.
        luck: As in `evaluate`.
        record: As in `evaluate`.
        threads: How many threads to use; by default one for each core. They never change a result.
        ray: True to run on a local Ray, or the address of a cluster.
        progress: Show a progress bar on stderr.

    Raises:
        InputError: An argument is not as described, or a player does not fit the rules.
        PlayerError: A user's player failed or chose an illegal action.
    """
    games = whole_number("games", games, 1, MAX_RECORDS if record else MAX_GAMES)
    dice, entries = derive_seed(seed, Purpose.EVALUATION), listed(opponents)
    everyone = [player, *(spec for entry in entries for spec in listed(entry))]
    player = load_player(player, rules_for(everyone) if rules is None else rules)
    rules = player.rules
    lineups = [lineup_of(player, entry, rules) for entry in entries]
    judge = luck_judge(luck, rules, games * len(lineups))
    if record and Path(record).exists() and (not Path(record).is_dir() or any(Path(record).iterdir())):
        raise FileExistsError(f"{record} already holds something. Record into a new or empty folder.")
    results = []
    with open_workers(threads, ray) as workers, progress_bar("Playing", progress) as report:
        for index, lineup in enumerate(lineups):

            def on_chunk(numbers: range, chunk: Chunk, index: int = index, lineup: Lineup = lineup) -> None:
                report((index + numbers.stop / games) / len(lineups), f"against {lineup.players[1].name}")
                if record:
                    for number, game in zip(numbers, chunk.records(lineup.rules), strict=True):
                        game.save(Path(record, f"game-{index * games + number:06}.txt"))

            results.append(run_match(Match(lineup, dice, judge, bool(record)), games, seed, workers, on_chunk))
    return results


def evaluate(
    player: Any,
    opponents: Any = "expert",
    rules: Rules | None = None,
    games: int = 10_000,
    seed: int = 0,
    *,
    luck: Any = "auto",
    record: PathLike | None = None,
    threads: int | None = None,
    ray: bool | str = False,
    progress: bool = False,
) -> MatchResult:
    """Measure a player's win rate. Each set of dice is played once from every seat.

    The result has the plain `win_rate`, and an `adjusted_win_rate` from which the luck of the dice is taken out.

    Args:
        player: Anything that `load_player` takes.
        opponents: The same, for all other sides; or a list with one for each other side, or for each other seat.
        rules: The rules; by default those of `rules_for`, so that a checkpoint brings its own.
        games: How many games to play.
        seed: Fixes the dice and all random choices. It is hashed, so two seeds share no games with each other, nor
            with a `GameBatch` or an environment that was given the same number.
        luck: Whose values judge the luck: any value player, "auto" for champion in short matches and else race,
            None for no adjustment, or a function from marbles [n, players, marbles] and who is to roll [n] to
            chances [n, sides].
        record: A new folder in which to save each game's record.
        threads: How many threads to use; by default one for each core. They never change a result.
        ray: True to run on a local Ray, or the address of a cluster.
        progress: Show a progress bar on stderr.

    Raises:
        InputError: An argument is not as described, or a player does not fit the rules.
        PlayerError: A user's player failed or chose an illegal action.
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
