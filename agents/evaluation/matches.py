"""Several players as the seeds of one method. Only independent ones may share a mean and its interval.

Matches between one player and its opponents, with duplicate dice.
"""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aggravation_env import (
    SCRIPTED_PLAYERS,
    InputError,
    LoadedPlayer,
    Rules,
    load_player,
    load_players,
    player_names,
    rules_for,
)
from aggravation_env.util.checks import listed, whole_number
from aggravation_env.util.files import PathLike, user_path
from aggravation_env.util.reporting import progress_bar

from ..folders import is_unused
from ..identity import fixed_positions, repeatable_moves
from ..seeds import Purpose, derive_seed
from ..workers import Workers, open_workers
from .results import MatchResult, Tally, over_seeds
from .scoring import Chunk, Match, chunks, lineup_of, luck_judge, play_chunk

_SCORED = 32  # positions, in which no two networks agree by chance
_ROUNDING = 1e-4  # of a score: onnxruntime and torch differ by less


def _is_sweep(player: LoadedPlayer) -> bool:
    return player.source is not None and player.source.is_dir()


def one_player(player: Any, rules: Rules, what: str) -> LoadedPlayer:
    """The interval of a single match says nothing about how seeds differ."""
    loaded = None if isinstance(player, list | tuple) else load_player(player, rules)
    if loaded is None or _is_sweep(loaded):
        raise InputError(f"{what} is of single players, and not of seeds. Name one run, or evaluate the seeds alone.")
    return loaded


def seeds_of(player: Any, rules: Rules) -> tuple[str, list[LoadedPlayer], bool]:
    """What to call a player, a list of them or a sweep; the players to judge; and whether they are given as seeds."""
    if isinstance(player, list | tuple) and not player:
        raise InputError("The list of players is empty. Give one player for each seed.")
    require_each_once(listed(player))
    loaded = load_players(listed(player), rules)
    seeds = [seed for one in loaded for seed in (one.members if _is_sweep(one) else [one])]
    known = [(seed.source.resolve(), seed.name.partition(":")[2]) if seed.source else id(seed) for seed in seeds]
    for index, seed in enumerate(seeds):
        if known[index] in known[:index]:
            raise InputError(f"{seed.name} is given twice, but counts as one seed. Give each player once.")
    if len(seeds) > 1:
        _require_no_copies(seeds)
    return ", ".join(one.name for one in loaded), seeds, isinstance(player, list | tuple) or _is_sweep(loaded[0])


def require_each_once(players: list[Any]) -> None:
    """Copies of one player agree with each other, which would narrow the interval over seeds."""
    keys = [player if isinstance(player, str) else id(player) for player in players]
    for number, key in enumerate(keys, start=1):
        if (first := keys.index(key) + 1) < number:
            raise InputError(
                f"One player is given twice, as number {first} and number {number}, but counts as one seed. Give each "
                "player once."
            )


def _require_no_copies(seeds: Sequence[LoadedPlayer]) -> None:
    """A copy is known by its scores or, without any, by its moves, whatever file or object holds it."""
    scores = [_scores(seed) for seed in seeds]
    # With one marble there is so little to choose that different players can make the same moves.
    by_moves = any(one is None for one in scores) and seeds[0].rules.marbles > 1
    moves = [repeatable_moves(seed) if by_moves else None for seed in seeds]
    for first, second in itertools.combinations(range(len(seeds)), 2):
        one, other = scores[first], scores[second]
        if one is None or other is None:
            agree = moves[first] is not None and moves[first] == moves[second]
        else:
            agree = _equal_but_for_rounding(one, other)
        if agree and not _are_files_of_one_run(seeds[first], seeds[second]):
            raise InputError(
                f"Number {second + 1}, {seeds[second].name}, is a copy of number {first + 1}, {seeds[first].name}. "
                "One player that is given twice still counts as one seed. Give each player once."
            )


def _equal_but_for_rounding(one: np.ndarray, other: np.ndarray) -> bool:
    """Each score has a tolerance of its own, so that one of -1e9 cannot hide how the others differ."""
    sizes = np.abs(one[one != 0])
    # A score that happens to lie next to zero is rounded as coarsely as the player's other small ones.
    small = np.quantile(sizes, 0.05, method="lower") if sizes.size else 0
    return np.allclose(one, other, rtol=_ROUNDING, atol=_ROUNDING * small)


def _scores(player: LoadedPlayer) -> np.ndarray | None:
    try:
        return np.nan_to_num(player.action_scores(fixed_positions(player.rules)[:_SCORED]), neginf=0)
    except InputError:  # it only chooses
        return None


def _share_a_run(one: LoadedPlayer, other: LoadedPlayer) -> bool:
    return bool(one.training_run) and one.training_run == other.training_run


def _are_files_of_one_run(one: LoadedPlayer, other: LoadedPlayer) -> bool:
    """A run's best and latest checkpoints may hold the same weights. They get no mean in any case."""
    if not (_share_a_run(one, other) and one.source and other.source):
        return False
    return one.source.read_bytes() != other.source.read_bytes()


def of_one_run(seeds: Sequence[LoadedPlayer]) -> str | None:
    """A sentence that names two of them, if they are known not to have been trained independently."""
    for one, other in itertools.combinations(seeds, 2):
        if _share_a_run(one, other):
            return f"{one.name} and {other.name} are checkpoints of one run, or were trained with the same seed."
    return None


def built_in(players: Sequence[LoadedPlayer]) -> list[str]:
    return [one.name for one in players if one.source is None and one.name.partition("@")[0] in player_names()]


def why_not_seeds(seeds: Sequence[LoadedPlayer]) -> str | None:
    """None, unless something shows that they are not the independent seeds of a method."""
    if len(seeds) > 1 and (names := built_in(seeds)):
        return f"{names[0]} is a built-in player, and no seed. To play against it, give it among the opponents."
    return of_one_run(seeds)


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
    seed, entries = whole_number("seed", seed, 0), listed(opponents)
    everyone = [*listed(player), *(spec for entry in entries for spec in listed(entry))]
    rules = rules_for(everyone) if rules is None else rules
    name, judged, as_seeds = seeds_of(player, rules)
    lineups = [[lineup_of(one, entry, rules) for one in judged] for entry in entries]
    count = len(entries) * len(judged)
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
    if not as_seeds:
        return results
    no_mean = why_not_seeds(judged)
    if not no_mean and (unfinished := [one.name for one in judged if one.unfinished]):
        warnings.warn(f"These runs have not finished, and count as they stand: {', '.join(unfinished)}.", stacklevel=2)
    return [over_seeds(name, results[start : start + len(judged)], no_mean) for start in range(0, count, len(judged))]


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
        rules: The rules; by default those of `rules_for`, so that a checkpoint brings its own.
        games: How many games to play.
        seed: Fixes the dice and all random choices. It is hashed, so two seeds share no games with each other, nor
            with a `GameBatch` or an environment that was given the same number.
        luck: Whose values judge the luck: any value player, "auto" for champion-v1 in short matches, else race,
            None for no adjustment, or a function from marbles [n, players, marbles] and who is to roll [n] to
            chances [n, sides].
        record: A new folder in which to save each game's record. Players that move alike play the same game from
            every seat, which gives a warning: `play_games` plays distinct games.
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
