"""`evaluate`: matches between one player and its opponents, with duplicate dice."""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

from aggravation_env import SCRIPTED_PLAYERS, InputError, LoadedPlayer, Rules, ValuePlayer, load_players
from aggravation_env.util.checks import listed, whole_number
from aggravation_env.util.files import PathLike, user_path
from aggravation_env.util.reporting import progress_bar

from ..folders import is_unused
from ..seeds import Purpose, derive_seed
from ..workers import open_workers
from .results import MatchResult, Tally, over_seeds
from .scoring import Chunk, Match, chunks, lineup_of, luck_judge, play_chunk
from .several_seeds import is_sweep, key_of, names_of, require_each_once, seeds_in, warn_of_unfinished, why_not_seeds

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
            its entry in `by_seed`, and there is no mean. Copies of one player are refused. A coalition takes all
            sides but its opponent's.
        opponents: One player, an `OpponentPool` or a `Coalition` for all other sides; or a list with one for each
            other side, or for each other seat.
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
    count = len(tables) * len(judged)
    judge = luck_judge(luck, rules, games * count)
    matches = [match for table in tables for match in matches_of(judged, table, seed, judge, record is not None)]
    recorder = None if record is None else _Recorder(record, rules)
    results = results_of(matches, games, threads, ray, progress, recorder.save if recorder else None)
    if recorder:
        recorder.warn_of_repeats()
    if not isinstance(player, list | tuple) and not is_sweep(given[0]):
        return results
    name, no_mean = names_of(given), why_not_seeds(judged)
    if not no_mean:
        warn_of_unfinished(judged)
    return [over_seeds(name, results[start : start + len(judged)], no_mean) for start in range(0, count, len(judged))]


def load_match(
    players: list[Any], tables: list[Any], rules: Rules | None, **loading: Any
) -> tuple[list[LoadedPlayer], list[list[LoadedPlayer]]]:
    """Load the judged players and each table of opponents, all for the same rules, and each opponent only once."""
    opponents = {key_of(given): given for table in tables for given in listed(table)}
    loaded = load_players([*players, *opponents.values()], rules, **loading)
    if len({member.is_coalition for one in loaded[: len(players)] for member in one.members}) > 1:
        raise InputError("A coalition's win rate cannot be set beside a single player's. Evaluate them apart.")
    by_key = dict(zip(opponents, loaded[len(players) :], strict=True))
    return loaded[: len(players)], [[by_key[key_of(given)] for given in listed(table)] for table in tables]


def matches_of(
    seeds: Sequence[LoadedPlayer], table: Any, seed: int, luck: ValuePlayer | None, keep_records: bool = False
) -> list[Match]:
    """The matches that `evaluate` plays. Seeds that shared their dice would share their luck too, so none do."""
    lineups = (lineup_of(one, table, one.rules) for one in seeds)
    return [
        Match(lineup, derive_seed(own, Purpose.EVALUATION), luck, keep_records, lineup.has_unlike_rivals, own)
        for own, lineup in enumerate(lineups, start=seed)
    ]


def results_of(
    matches: Sequence[Match],
    games: int,
    threads: int | None,
    ray: bool | str = False,
    progress: bool = False,
    watch: Callable[[Chunk], None] | None = None,
) -> list[MatchResult]:
    tallies = [Tally(match) for match in matches]
    with playing(matches, [games] * len(matches), threads, ray, progress) as played:
        for number, chunk in played:
            tallies[number].add(chunk)
            if watch:
                watch(chunk)
    return [tally.result() for tally in tallies]


@contextlib.contextmanager
def playing(
    matches: Sequence[Match], games: Sequence[int], threads: int | None, ray: bool | str, progress: bool
) -> Iterator[Iterator[tuple[int, Chunk]]]:
    """Play each match for its number of `games`. The chunks come in order, each with the number of its match."""

    def tasks(numbers: list[int]) -> Iterator[tuple[int, range]]:
        return ((number, part) for number in numbers for part in chunks(games[number]))

    def played() -> Generator[tuple[int, Chunk], None, None]:
        done, total = 0, sum(games)
        for thread_safe, group in itertools.groupby(range(len(matches)), lambda number: matches[number].thread_safe):
            numbers = list(group)
            with contextlib.closing(workers.map(_play_task, _Schedule(matches, thread_safe), tasks(numbers))) as found:
                for chunk, (number, part) in zip(found, tasks(numbers), strict=True):
                    done += len(part)
                    report(done / total, f"match {number + 1:,} of {len(matches):,}")
                    yield number, chunk

    with (
        open_workers(threads, ray) as workers,
        progress_bar("Playing", progress) as report,
        contextlib.closing(played()) as in_order,
    ):
        yield in_order


class _Schedule(NamedTuple):
    """What the workers share. A task is the number of a match, and the numbers of some of its games."""

    matches: Sequence[Match]
    thread_safe: bool


def _play_task(schedule: _Schedule, task: tuple[int, range]) -> Chunk:
    return play_chunk(schedule.matches[task[0]], task[1])


class _Recorder:
    """Saves games into a new folder, and counts those that differ."""

    def __init__(self, folder: PathLike, rules: Rules) -> None:
        self._rules = rules
        self._folder, self._saved, self._different = user_path(folder, "record"), 0, set[int]()
        if not is_unused(self._folder):
            raise FileExistsError(f"{folder} already holds something. Record into a new or empty folder.")

    def save(self, chunk: Chunk) -> None:
        for game in chunk.records(self._rules):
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
