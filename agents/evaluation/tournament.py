"""`tournament`: a round robin with Bradley-Terry ratings, and the folder from which it can go on.

Each player meets a table of copies of each other player, which is fair for any number of seats.
"""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import itertools
import json
import math
import os
import random
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import choix
import numpy as np

from aggravation_env import (
    InputError,
    LoadedPlayer,
    Observation,
    Rules,
    load_player,
    load_players,
    make_player,
    player_names,
)
from aggravation_env.formats.checkpoint import V2, is_checkpoint, load_checkpoint
from aggravation_env.formats.model import REWARDS_ONLY, foreign_kind
from aggravation_env.formats.rules import stored_rules
from aggravation_env.formats.runs import HISTORY, runs_of_sweep
from aggravation_env.util.checks import listed, whole_number
from aggravation_env.util.files import PathLike, parse_json, read_text, require_version, user_path, write_atomically
from aggravation_env.util.reporting import Reportable, progress_bar

from ..folders import claimed, is_unused
from ..identity import champion_was_v1, digest_of, is_built_in
from ..seeds import Purpose, derive_seed
from ..text import to_csv
from ..workers import open_workers
from .matches import MAX_GAMES
from .scoring import Match, chunks, lineup_of, play_chunk
from .statistics import Interval, Sums, rate_interval

MAX_ENTRANTS = 100
ANCHOR = "random"  # it always enters, and has the rating 0
FORMAT = 2
STATE = "matches.json"
RESULTS = "results.json", "ratings.csv", "cross_table.csv", "ratings.png", "strength.png"  # the command writes these
_SETTINGS = ("name", "observation", "sample", "depth")
_SECONDS_BETWEEN_SAVES = 1
_ELO = 400 / math.log(10)
_RESAMPLES = 500

Pair = tuple[int, int]  # the numbers of the lone entrant, and of the one that is copied
Outcomes = dict[Pair, list[int]]  # in how many deals the lone entrant won 0, 1, ... games


@dataclasses.dataclass(frozen=True)
class Rating:
    """One player's strength on the Elo scale."""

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
    observation: Any = None,
    algorithm: Any = None,
) -> TournamentResult:
    """Rate players in a round robin, in which each meets a table of copies of each other.

    Args:
        players: Anything that `load_player` takes. A run folder enters all of its checkpoints, and a sweep
            folder the best of each run. Players of the same name are numbered.
        rules: The rules; by default those of `rules_for`.
        games: How many games for each pairing.
        seed: Fixes the dice and all random choices.
        out: A folder in which finished matches are kept, so that the same call goes on where it stopped. A match
            is reused if both players are built-in names or unchanged files. Code and objects always play again, and
            the results that they replace move to a subfolder.
        threads: How many threads to use; by default one for each core. They never change a result.
        ray: True to run on a local Ray, or the address of a cluster.
        progress: Show a progress bar on stderr.
        network: As in `load_player`, for checkpoints of your own network.
        observation: Likewise, for checkpoints of your own observation.
        algorithm: Likewise, for checkpoints of an algorithm that supplies its own player.

    Raises:
        InputError: An argument is not as described, or a player does not fit the rules.
        PlayerError: A user's player failed or chose an illegal action.
    """
    plan = RoundRobin.gather(players, rules, games, seed, network=network, observation=observation, algorithm=algorithm)
    return play_tournament(plan, None if out is None else user_path(out, "out"), threads, ray, progress)


class Entrant(NamedTuple):
    player: LoadedPlayer
    steps: int | None  # of training, for a checkpoint
    digest: str  # of the file that it was named by; empty if there is none
    identity: str | None  # equal only if it makes the same moves; None for code, of which that cannot be told


@dataclasses.dataclass(frozen=True)
class RoundRobin:
    """Everything that fixes a tournament's games."""

    entrants: tuple[Entrant, ...]
    rules: Rules
    games: int
    seed: int

    @classmethod
    def gather(cls, players: Sequence[Any], rules: Rules | None, games: int, seed: int, **loading: Any) -> RoundRobin:
        """Load the entrants. `loading` holds options of `load_players`."""
        given = [entry for player in listed(players) for entry in _entries_of(player)]
        whole_number("The number of players in a tournament", len(given), 1, MAX_ENTRANTS)
        games, seed = whole_number("games", games, 1, MAX_GAMES), whole_number("seed", seed, 0)
        loaded = _named_apart(given, load_players(given, rules, **loading))
        rules = loaded[0].rules
        if all(player.name != ANCHOR for player in loaded):
            given, loaded = [*given, ANCHOR], [*loaded, make_player(ANCHOR, rules)]
        if len(loaded) < 2:
            raise InputError(f"A tournament needs a player besides {ANCHOR}.")
        statistics = _statistics_identity(loading.get("vec_normalize", []), loaded)
        entrants = (_entrant(*entry, loading, statistics) for entry in zip(given, loaded, strict=True))
        return cls(tuple(entrants), rules, -(-games // rules.sides) * rules.sides, seed)

    @property
    def thread_safe(self) -> bool:
        return all(entrant.player.thread_safe for entrant in self.entrants)

    def schedule(self) -> list[Pair]:
        """With two sides, one match for each pair of entrants. With more, each is the lone one once."""
        pairs = itertools.combinations if self.rules.sides == 2 else itertools.permutations
        return list(pairs(range(len(self.entrants)), 2))

    def describe(self) -> dict[str, Any]:
        """What a folder's tournament is known by. Default folders are named after this, so it never changes."""
        players = [
            {key: entrant.player.settings[key] for key in _SETTINGS} | {"digest": entrant.digest}
            for entrant in self.entrants
        ]
        return {"players": players, "rules": stored_rules(self.rules), "games": self.games, "seed": self.seed}

    def digest(self) -> str:
        return digest_of(json.dumps(self.describe()).encode())[:8]


def _is_text(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _entries_of(given: Any) -> Sequence[Any]:
    """The checkpoints of a run folder, the runs of a sweep folder, or else the player itself."""
    is_name = isinstance(given, str) and given.strip().lower() in ("", *player_names())
    if is_name or not _is_text(given):
        return [given]
    folder = user_path(given)
    return sorted((folder / HISTORY).glob("step-*.safetensors")) or runs_of_sweep(folder) or [given]


def _named_apart(given: list[Any], players: list[LoadedPlayer]) -> list[LoadedPlayer]:
    """The players, with a number after the name of an object if another player or the anchor has that name."""
    keys = [player.name if _is_text(entry) else id(entry) for entry, player in zip(given, players, strict=True)]
    taken, named = {key for key in keys if isinstance(key, str)}, []
    for index, (key, player) in enumerate(zip(keys, players, strict=True)):
        if key in keys[:index]:
            raise InputError(f"{player.name} is entered twice. Enter each player once.")
        if not isinstance(key, str):
            is_anchor = is_built_in(player) and not player.deterministic
            numbered = itertools.chain([player.name], (f"{player.name} {number}" for number in itertools.count(2)))
            name = next(name for name in numbered if name not in taken and (name != ANCHOR or is_anchor))
            player = load_player(player, name=name)
            taken.add(name)
        named.append(player)
    return named


def _entrant(given: Any, player: LoadedPlayer, loading: dict[str, Any], statistics: str) -> Entrant:
    """The player with its identity, which leaves out the settings that `RoundRobin.describe` has."""
    file = player.source
    if not _is_text(given):  # even if it was loaded from a file, it may have outlived that
        return Entrant(player, None, "", None)
    if is_built_in(player):
        return Entrant(player, None, "", V2 if champion_was_v1(player.name, player.rules) else "")
    if file is None or not file.is_file():
        return Entrant(player, None, "", None)
    digest, kind = digest_of(file.read_bytes()), foreign_kind(file)
    if is_checkpoint(file):
        is_code = any(map(loading.get, ("network", "observation", "algorithm"))) and load_checkpoint(file).needs_code
        return Entrant(player, player.training_steps, digest, None if is_code else digest)
    if isinstance(player.observation, Observation):
        return Entrant(player, None, digest, None)
    if kind == "zip":
        return Entrant(player, None, digest, None if loading.get("trust_pickle") else digest + statistics)
    if kind == "onnx":
        import onnx

        whole = onnx.load(file, "protobuf").SerializeToString()  # with the weights that it keeps in other files
        return Entrant(player, None, digest, f"{digest_of(whole)} output {loading.get('output') or 0!r}")
    return Entrant(player, None, digest, None)  # the module of `module:name`


def _statistics_identity(paths: list[str], players: list[LoadedPlayer]) -> str:
    """A digest of the files of `--vec-normalize`, if any. Models take several in turn, so then it covers those too."""
    if set(paths) <= {REWARDS_ONLY}:
        return ""
    parts = [path.encode() if path == REWARDS_ONLY else user_path(path).read_bytes() for path in paths]
    if len(parts) > 1:
        parts += [one.source.read_bytes() for one in players if one.source and foreign_kind(one.source) == "zip"]
    return " " + digest_of(b"".join(parts))


def play_tournament(
    plan: RoundRobin, out: Path | None, threads: int | None, ray: bool | str, progress: bool
) -> TournamentResult:
    """Play the matches that `out` does not hold yet, and save them there however the tournament ends."""
    if out and not is_unused(out) and not (out / STATE).is_file():
        raise FileExistsError(f"{out} already holds something else. Choose another --out.")
    with claimed(out) if out else contextlib.nullcontext():
        outcomes, note = _reusable(out, plan) if out and (out / STATE).exists() else ({}, "")
        schedule, reused, saved_at = plan.schedule(), len(outcomes), time.monotonic()
        to_play = [pair for pair in schedule if pair not in outcomes]
        random.Random(0).shuffle(to_play)  # so that the first matches are a fair guide to the time that all will take
        if progress:
            print(f"Tournament: {reused:,} of {len(schedule):,} matches are reused.{note}", file=sys.stderr)
        tasks = ((pair, numbers) for pair in to_play for numbers in chunks(plan.games))
        try:
            with (
                open_workers(threads, ray) as workers,
                progress_bar("Tournament", progress) as report,
                contextlib.closing(workers.map(_play_part, plan, tasks)) as parts,
            ):
                for done, pair in enumerate(to_play):
                    deals = np.zeros(plan.rules.sides + 1, np.int64)
                    for numbers in chunks(plan.games):
                        deals += next(parts)
                        share = (done + numbers.stop / plan.games) / len(to_play)
                        report(share, f"{len(outcomes):,} of {len(schedule):,} matches")
                    outcomes[pair] = deals.tolist()
                    if out and time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                        _save(out, plan, outcomes)
                        saved_at = time.monotonic()
        finally:
            if out and len(outcomes) > reused:
                _save(out, plan, outcomes)
    return _result(plan, {pair: outcomes[pair] for pair in schedule}, reused)


def _play_part(plan: RoundRobin, task: tuple[Pair, range]) -> np.ndarray:
    """In how many deals the lone player won 0, 1, ... games. Each match has dice of its own."""
    (lone, copied), numbers = task
    lineup = lineup_of(plan.entrants[lone].player, plan.entrants[copied].player, plan.rules)
    chunk = play_chunk(Match(lineup, derive_seed(plan.seed, Purpose.TOURNAMENT, lone, copied)), numbers)
    return np.bincount(chunk.by_deal(chunk.won)[0].astype(np.int64), minlength=plan.rules.sides + 1)


def _result(plan: RoundRobin, outcomes: Outcomes, reused: int) -> TournamentResult:
    names, sides = [entrant.player.name for entrant in plan.entrants], plan.rules.sides
    seed = derive_seed(plan.seed, Purpose.TOURNAMENT)
    ratings, intervals = fit_ratings(outcomes, len(names), names.index(ANCHOR), seed)
    rated = [
        Rating(name, float(rating), (float(low), float(high)), entrant.steps)
        for name, rating, (low, high), entrant in zip(names, ratings, intervals, plan.entrants, strict=True)
    ]
    # With two sides a pair plays one match, which is shown from both sides.
    both_ways = {(copied, lone): deals[::-1] for (lone, copied), deals in outcomes.items()} | outcomes
    cross_table = []
    for (lone, copied), deals in sorted(both_ways.items()):
        wins, won = Sums(), np.arange(sides + 1)
        wins.add(won, np.full(len(won), sides), np.array(deals))
        cross_table.append(
            Pairing(names[lone], names[copied], wins.games, round(wins.total), wins.mean, rate_interval(wins))
        )
    settings = tuple(entrant.player.settings for entrant in plan.entrants)
    best_first = tuple(sorted(rated, key=lambda entry: -entry.rating))
    return TournamentResult(plan.rules, plan.seed, best_first, tuple(cross_table), settings, len(outcomes), reused)


def fit_ratings(outcomes: Outcomes, count: int, anchor: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Ratings, and their 95% intervals [player, end] from resampling each match's deals."""
    pairs, deals = np.array(list(outcomes)), np.array(list(outcomes.values()))
    sides, totals = deals.shape[1] - 1, deals.sum(axis=1)

    def fit(deals: np.ndarray, start: np.ndarray | None) -> np.ndarray:
        # Half a win each way keeps a rating finite when a player wins or loses every game.
        wins = deals @ np.arange(sides + 1) + 0.5
        losses = totals * sides + 1 - wins
        beats = np.zeros((count, count))
        # A win against `sides - 1` copies counts once for each, so that equal players come out equal.
        np.add.at(beats, (pairs[:, 0], pairs[:, 1]), wins * (sides - 1))
        np.add.at(beats, (pairs[:, 1], pairs[:, 0]), losses)
        strengths = choix.ilsr_pairwise_dense(beats / beats.max(), initial_params=start, max_iter=1000, tol=1e-6)
        return strengths - strengths[anchor]

    generator, fitted = np.random.default_rng(seed), fit(deals, None)
    shares = (deals + 1 / (sides + 1)) / (totals[:, None] + 1)  # one deal more, spread over all outcomes
    resampled = [fit(generator.multinomial(totals, shares), fitted) for _ in range(_RESAMPLES)]
    half = 1.96 * np.std(resampled, axis=0)
    return _ELO * fitted, _ELO * np.column_stack([fitted - half, fitted + half])


def _save(folder: Path, plan: RoundRobin, outcomes: Outcomes) -> None:
    state = {"format": FORMAT, **plan.describe(), "identities": [entrant.identity for entrant in plan.entrants]}
    matches = {"pairs": list(outcomes), "deals_by_wins": list(outcomes.values())}
    write_atomically(folder / STATE, json.dumps(state | matches))


def _reusable(folder: Path, plan: RoundRobin) -> tuple[Outcomes, str]:
    """The stored matches between unchanged players. If there are others, a note says where the old results went."""
    identities, stored = _read(folder / STATE, plan)
    again = [
        number
        for number, (entrant, identity) in enumerate(zip(plan.entrants, identities, strict=True))
        if entrant.identity is None or entrant.identity != identity
    ]
    outcomes = {pair: deals for pair, deals in stored.items() if pair[0] not in again and pair[1] not in again}
    if len(outcomes) == len(stored):
        return outcomes, ""
    earlier = next(path for count in itertools.count(1) if not (path := folder / f"earlier-{count}").exists())
    earlier.mkdir()
    shutil.copy(folder / STATE, earlier)
    for name in RESULTS:
        with contextlib.suppress(FileNotFoundError):
            (folder / name).rename(earlier / name)
    _save(folder, plan, outcomes)
    names = ", ".join(plan.entrants[number].player.name for number in again)
    return outcomes, f" These are code or have changed, and play again: {names}. The old results are in {earlier}."


def _read(path: Path, plan: RoundRobin) -> tuple[list[Any], Outcomes]:
    """The stored identity of each player, and the stored matches. The file of another tournament is refused."""
    try:
        state, schedule = parse_json(read_text(path, "tournament", 64 << 20)), plan.schedule()
        require_version(state["format"], FORMAT)
        stored, wanted = _without_digests(state), _without_digests(plan.describe())
        if changed := [key for key, value in wanted.items() if stored[key] != value]:
            shown = _other_players(stored["players"], wanted["players"]) if "players" in changed else ""
            raise InputError(f"it was played with other {' and '.join(changed)}{shown}")
        played = np.array(state["deals_by_wins"], np.int64).reshape(-1, plan.rules.sides + 1)
        if state["format"] == 1:  # it knew players by their files alone, and played in the order of the schedule
            state |= {"identities": [player["digest"] for player in state["players"]], "pairs": schedule[: len(played)]}
        outcomes = dict(zip(map(tuple, state["pairs"]), played.tolist(), strict=True))
        fits = outcomes.keys() <= set(schedule) and len(state["identities"]) == len(plan.entrants)
        if not fits or (played < 0).any() or (played.sum(axis=1) * plan.rules.sides != plan.games).any():
            raise InputError("it is damaged")
        return list(state["identities"]), {pair: outcomes[pair] for pair in schedule if pair in outcomes}
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise InputError(f"Cannot go on from {path}: {error}. Choose another --out.") from None


def _other_players(stored: list[dict[str, Any]], wanted: list[dict[str, Any]]) -> str:
    """The end of a refusal: the stored players' names or, if those are the same, a setting that differs."""
    names = [player["name"] for player in stored]
    if names != [player["name"] for player in wanted]:
        return f", namely {', '.join(names):.500}"
    then, now = next(pair for pair in zip(stored, wanted, strict=True) if pair[0] != pair[1])
    return f": {now['name']} had " + " and ".join(f"{key}={then[key]}" for key in now if then[key] != now[key])


def _without_digests(described: dict[str, Any]) -> dict[str, Any]:
    return {**described, "players": [{**player, "digest": None} for player in described["players"]]}


def write_results(result: TournamentResult, out: Path) -> None:
    """Write the result as JSON, tables and pictures."""
    results, ratings, cross_table, ratings_picture, strength_picture = (out / name for name in RESULTS)
    write_atomically(results, json.dumps(result.to_dict(), indent=2) + "\n")
    for file, table in ((ratings, result.ratings), (cross_table, result.cross_table)):
        rows = [dataclasses.asdict(row) for row in table]
        for row in rows:
            row["low"], row["high"] = row.pop("interval")
        write_atomically(file, to_csv(rows))
    if importlib.util.find_spec("matplotlib") is None:
        print("No plots: they need the [plot] extra.", file=sys.stderr)
        return
    from ..plots import plot_ratings, plot_strength

    plot_ratings(result.ratings, ratings_picture)
    if runs := _checkpoints_by_run(result):
        plot_strength(runs, strength_picture)


def _checkpoints_by_run(result: TournamentResult) -> dict[str, list[Rating]]:
    """The ratings of checkpoints, by the run folder in their names and in the order of their steps."""
    runs: dict[str, list[Rating]] = {}
    checkpoints = (entry for entry in result.ratings if entry.steps is not None)
    for entry in sorted(checkpoints, key=lambda entry: entry.steps or 0):
        file = Path(entry.player)
        runs.setdefault(str(file if file.is_dir() else file.parent.parent), []).append(entry)
    return runs
