"""`evaluate`: matches between one player and its opponents, with duplicate dice."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from aggravation_env import SCRIPTED_PLAYERS, LoadedPlayer, Rules, load_players
from aggravation_env.util.checks import listed, whole_number
from aggravation_env.util.files import PathLike, user_path
from aggravation_env.util.reporting import progress_bar

from ..folders import is_unused
from ..seeds import Purpose, derive_seed
from ..workers import RayWorkers, Threads, open_workers
from .results import MatchResult, Tally, over_seeds
from .scoring import Chunk, Match, chunks, lineup_of, luck_judge, play_chunk
from .several_seeds import is_sweep, key_of, require_each_once, seeds_in, why_not_seeds

MAX_GAMES = 10**9
MAX_RECORDS = 100_000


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
        player: Anything that `load_player` takes. A sweep folder or a list of players is evaluated as seeds: number
            `i` plays `games` games with `seed + i`, and the result has their mean, with an interval over them.
            Checkpoints of one run, runs with the same seed and built-in players are no independent seeds: each gets
            its entry in `by_seed`, and there is no mean. Copies of one player are refused.
        opponents: One player, or an `OpponentPool`, for all other sides; or a list with one for each other side,
            or for each other seat.
        rules: The rules; by default those of `rules_for`, so that a checkpoint or a live SB3 model brings its own.
        games: How many games to play.
        seed: Fixes the dice and all random choices. It is hashed, so two seeds share no games with each other, nor
            with a `GameBatch` or an environment that was given the same number.
        luck: Whose values judge the luck: any value player, "auto" for champion-v1 in short matches, else race,
            None for no adjustment, or a function from marbles [n, players, marbles] and who is to roll [n] to
            chances [n, sides]. Any callable without a `values` method is taken for such a function.
        record: A new folder in which to save each game's record. Players that move alike play the same game from
            every seat, which gives a warning: `play_games` plays distinct games.
        threads: How many threads to use; by default one for each core. They never change a result.
        ray: True to run on a local Ray, or the address of a cluster.
        progress: Show a progress bar on stderr.

    Raises:
        InputError: An argument is not as described, or a player does not fit the rules.
        PlayerError: A user's player failed or chose an illegal action.
    """
    (result,) = evaluate_many(
        player, [opponents], rules, games, seed, luck=luck, record=record, threads=threads, ray=ray, progress=progress
    )
    return result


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
        player: As in `evaluate`.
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
    games = whole_number("games", games, 1, MAX_GAMES if record is None else MAX_RECORDS)
    seed = whole_number("seed", seed, 0)
    require_each_once([key_of(one) for one in listed(player)])
    given, tables = load_match(listed(player), listed(opponents), rules)
    judged = seeds_in(given)
    rules = judged[0].rules
    lineups = [[lineup_of(one, table, rules) for one in judged] for table in tables]
    count = len(tables) * len(judged)
    judge, recorder = luck_judge(luck, rules, games * count), None if record is None else _Recorder(record)
    results: list[MatchResult] = []
    with open_workers(threads, ray) as workers, progress_bar("Playing", progress) as report:

        def on_chunk(match: Match, numbers: range, chunk: Chunk) -> None:
            report((len(results) + numbers.stop / games) / count, f"against {match.lineup.players[1].name}")
            if recorder:
                recorder.save(chunk, rules)

        for row in lineups:
            # Seeds that shared their dice would share their luck too, which an interval over them cannot show.
            for own_seed, lineup in enumerate(row, start=seed):
                match = Match(lineup, derive_seed(own_seed, Purpose.EVALUATION), judge, recorder is not None)
                results.append(run_match(match, games, own_seed, workers, functools.partial(on_chunk, match)))
    if recorder:
        recorder.warn_of_repeats()
    if not isinstance(player, list | tuple) and not is_sweep(given[0]):
        return results
    name, no_mean = ", ".join(one.name for one in given), why_not_seeds(judged)
    if not no_mean and (unfinished := [one.name for one in judged if one.unfinished]):
        warnings.warn(f"These runs have not finished, and count as they stand: {', '.join(unfinished)}.", stacklevel=2)
    return [over_seeds(name, results[start : start + len(judged)], no_mean) for start in range(0, count, len(judged))]


def load_match(
    players: list[Any], tables: list[Any], rules: Rules | None
) -> tuple[list[LoadedPlayer], list[list[LoadedPlayer]]]:
    """Load the judged players and each table of opponents, all for the same rules, and each opponent only once."""
    opponents = {key_of(given): given for table in tables for given in listed(table)}
    loaded = load_players([*players, *opponents.values()], rules)
    by_key = dict(zip(opponents, loaded[len(players) :], strict=True))
    return loaded[: len(players)], [[by_key[key_of(given)] for given in listed(table)] for table in tables]


def run_match(
    match: Match,
    games: int,
    seed: int,
    workers: Threads | RayWorkers,
    on_chunk: Callable[[range, Chunk], None] | None = None,
) -> MatchResult:
    """Play a match. `seed` is only reported: the dice come from the match's own."""
    tally = Tally(match)
    for chunk, numbers in zip(workers.map(play_chunk, match, chunks(games)), chunks(games), strict=True):
        tally.add(chunk)
        if on_chunk:
            on_chunk(numbers, chunk)
    return tally.result(seed)


class _Recorder:
    """Saves games into a new folder, and counts those that differ."""

    def __init__(self, folder: PathLike) -> None:
        self._folder, self._saved, self._different = user_path(folder, "record"), 0, set[int]()
        if not is_unused(self._folder):
            raise FileExistsError(f"{folder} already holds something. Record into a new or empty folder.")

    def save(self, chunk: Chunk, rules: Rules) -> None:
        for game in chunk.records(rules):
            game.save(self._folder / f"game-{self._saved:06}.txt")
            self._saved += 1
            self._different.add(hash(game.turns))

    def warn_of_repeats(self) -> None:
        if len(self._different) < self._saved:
            warnings.warn(
                f"Only {len(self._different):,} of the {self._saved:,} records in {self._folder} are different games. "
                "Each set of dice is played from every seat, so players that move alike repeat a game. For distinct "
                "games, such as examples to train on, use play_games.",
                stacklevel=3,
            )
