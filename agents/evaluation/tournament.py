"""Who enters a tournament, and which matches it has.

Bradley-Terry ratings on the Elo scale, from matches of one player against copies of another.

The finished matches in a tournament's folder. One is reused only if both of its players are unchanged.

Round robins. Each player meets a table of copies of each other, which is fair for any table size.

A tournament's results as JSON, tables and pictures.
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
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import choix
import numpy as np

from aggravation_env import InputError, LoadedPlayer, Rules, load_player, load_players, make_player, player_names
from aggravation_env.formats.checkpoint import V2, is_checkpoint
from aggravation_env.formats.rules import stored_rules
from aggravation_env.formats.runs import HISTORY, runs_of_sweep
from aggravation_env.util.checks import listed, whole_number
from aggravation_env.util.files import PathLike, parse_json, read_text, require_version, user_path, write_atomically
from aggravation_env.util.reporting import Reportable, progress_bar

from ..folders import claimed, is_unused
from ..identity import champion_was_v1, digest_of, digest_of_code
from ..seeds import Purpose, derive_seed
from ..text import to_csv
from ..workers import open_workers
from .matches import MAX_GAMES
from .scoring import Match, chunks, lineup_of, play_chunk
from .statistics import Interval, Sums, rate_interval

MAX_ENTRANTS = 100
ANCHOR = "random"
_SETTINGS = ("name", "observation", "sample", "depth")

Pair = tuple[int, int]  # the lone entrant, and the one that is copied
Outcomes = dict[Pair, list[int]]  # in how many deals the lone entrant won 0, 1, ... games


class Entrant(NamedTuple):
    player: LoadedPlayer
    steps: int | None
    digest: str  # of the file that it was named by; empty if there is none
    is_fixed: bool  # its name, or that file, settles every move

    def identity(self) -> str | None:
        """Equal only for entrants that play the same. None if that cannot be told."""
        if self.is_fixed:
            return self.digest or (V2 if champion_was_v1(self.player.name, self.player.rules) else "")
        code = digest_of_code(self.player)
        return code and f"code {code}"


@dataclasses.dataclass(frozen=True)
class RoundRobin:
    """Everything that fixes a tournament's games."""

    entrants: tuple[Entrant, ...]
    rules: Rules
    games: int
    seed: int

    @classmethod
    def gather(cls, players: Sequence[Any], rules: Rules | None, games: int, seed: int, **loading: Any) -> RoundRobin:
        specs = [part for spec in listed(players) for part in _parts_or_itself(spec)]
        whole_number("The number of players in a tournament", len(specs), 1, MAX_ENTRANTS)
        games, seed = whole_number("games", games, 1, MAX_GAMES), whole_number("seed", seed, 0)
        loaded = load_players(specs, rules, **loading)
        rules, entrants = loaded[0].rules, []
        takes_more = any(loading.get(option) for option in ("network", "trust_pickle", "vec_normalize"))
        for spec, player in zip(specs, _named_apart(specs, loaded), strict=True):
            entrants.append(_entrant(spec, player, takes_more))
        if all(entrant.player.name != ANCHOR for entrant in entrants):
            entrants.append(_entrant(ANCHOR, make_player(ANCHOR, rules), False))
        if len(entrants) < 2:
            raise InputError(f"A tournament needs a player besides {ANCHOR}.")
        return cls(tuple(entrants), rules, -(-games // rules.sides) * rules.sides, seed)

    @property
    def thread_safe(self) -> bool:
        return all(entrant.player.thread_safe for entrant in self.entrants)

    def schedule(self) -> list[Pair]:
        pairs = itertools.combinations if self.rules.sides == 2 else itertools.permutations
        return list(pairs(range(len(self.entrants)), 2))

    def describe(self) -> dict[str, Any]:
        """Default folders are named after this, so it never changes."""
        players = [
            {key: entrant.player.settings[key] for key in _SETTINGS} | {"digest": entrant.digest}
            for entrant in self.entrants
        ]
        return {"players": players, "rules": stored_rules(self.rules), "games": self.games, "seed": self.seed}

    def digest(self) -> str:
        return digest_of(json.dumps(self.describe()).encode())[:8]


def _is_text(spec: Any) -> bool:
    return isinstance(spec, str | os.PathLike)


def _parts_or_itself(spec: Any) -> Sequence[Any]:
    is_name = isinstance(spec, str) and spec.strip().lower() in ("", *player_names())
    if is_name or not _is_text(spec):
        return [spec]
    folder = user_path(spec)
    return sorted((folder / HISTORY).glob("step-*.safetensors")) or runs_of_sweep(folder) or [spec]


def _named_apart(specs: list[Any], players: list[LoadedPlayer]) -> list[LoadedPlayer]:
    """Different objects of one name are numbered. A name or a path keeps its own, and so does the anchor."""
    keys = [player.name if _is_text(spec) else id(spec) for spec, player in zip(specs, players, strict=True)]
    for index, key in enumerate(keys):
        if key in keys[:index]:
            raise InputError(f"{players[index].name} is entered twice. Enter each player once.")
    taken, named = {key for key in keys if isinstance(key, str)}, []
    for spec, player in zip(specs, players, strict=True):
        if not _is_text(spec):
            is_anchor = type(player) is type(make_player(ANCHOR, player.rules)) and not player.deterministic
            numbered = itertools.chain([player.name], (f"{player.name} {number}" for number in itertools.count(2)))
            name = next(name for name in numbered if name not in taken and (name != ANCHOR or is_anchor))
            player = load_player(player, name=name)
            taken.add(name)
        named.append(player)
    return named


def _entrant(spec: Any, player: LoadedPlayer, takes_more: bool) -> Entrant:
    """A player that was loaded earlier may have outlived its file, so only one that is named here has a digest.

    `takes_more` says that a file may have been given code or statistics beside it. An .onnx can name such files itself.
    """
    if not _is_text(spec):
        return Entrant(player, None, "", False)
    if player.source is None or not player.source.is_file():
        return Entrant(player, None, "", player.name.partition("@")[0] in player_names())
    is_fixed = player.source.suffix in (".safetensors", ".zip") and not takes_more
    steps = player.training_steps if is_checkpoint(player.source) else None
    return Entrant(player, steps, digest_of(player.source.read_bytes()), is_fixed)


_ELO = 400 / math.log(10)
_RESAMPLES = 500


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


FORMAT = 2
STATE = "matches.json"
RESULTS = "results.json", "ratings.csv", "cross_table.csv", "ratings.png", "strength.png"  # the command writes these
_SECONDS_BETWEEN_SAVES = 1


class StoredMatches:
    """Without a folder, they are only held."""

    def __init__(self, folder: Path | None, plan: RoundRobin) -> None:
        self.outcomes: Outcomes = {}
        self.notes: list[str] = []
        self._folder, self._plan, self._saved, self._is_saved = folder, plan, time.monotonic(), True
        self._identities = [entrant.identity() for entrant in plan.entrants] if folder else []
        if folder and (folder / STATE).exists():
            self._take_unchanged(folder, *_read(folder / STATE, plan))

    def _take_unchanged(self, folder: Path, identities: list[Any], outcomes: Outcomes) -> None:
        known = [now is not None and now == then for now, then in zip(self._identities, identities, strict=True)]
        self.outcomes = {pair: deals for pair, deals in outcomes.items() if known[pair[0]] and known[pair[1]]}
        if len(self.outcomes) == len(outcomes):
            return
        earlier = next(path for count in itertools.count(1) if not (path := folder / f"earlier-{count}").exists())
        earlier.mkdir()
        shutil.copy(folder / STATE, earlier)
        for name in RESULTS:
            with contextlib.suppress(FileNotFoundError):
                (folder / name).rename(earlier / name)
        names = [entrant.player.name for entrant, same in zip(self._plan.entrants, known, strict=True) if not same]
        self.notes.append(
            f"Changed, or not certain to be the same: {', '.join(names)}. The old results are in {earlier}."
        )
        self._is_saved = False
        self.save()

    def add(self, pair: Pair, deals: list[int]) -> None:
        self.outcomes[pair], self._is_saved = deals, False
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if self._folder and not self._is_saved:
            state = {"format": FORMAT, **self._plan.describe(), "identities": self._identities}
            matches = {"pairs": list(self.outcomes), "deals_by_wins": list(self.outcomes.values())}
            write_atomically(self._folder / STATE, json.dumps(state | matches))
            self._saved, self._is_saved = time.monotonic(), True


@contextlib.contextmanager
def stored_matches(folder: Path | None, plan: RoundRobin) -> Iterator[StoredMatches]:
    """Hold the folder, and save the finished matches however the tournament ends."""
    if folder and not is_unused(folder) and not (folder / STATE).is_file():
        raise FileExistsError(f"{folder} already holds something else. Choose another --out.")
    with claimed(folder) if folder else contextlib.nullcontext():
        stored = StoredMatches(folder, plan)
        try:
            yield stored
        finally:
            stored.save()


def _read(path: Path, plan: RoundRobin) -> tuple[list[Any], Outcomes]:
    """Each player's identity, and the matches."""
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
    names = [player["name"] for player in stored]
    if names != [player["name"] for player in wanted]:
        return f", namely {', '.join(names):.500}"
    then, now = next(pair for pair in zip(stored, wanted, strict=True) if pair[0] != pair[1])
    return f": {now['name']} had " + " and ".join(f"{key}={then[key]}" for key in now if then[key] != now[key])


def _without_digests(described: dict[str, Any]) -> dict[str, Any]:
    return {**described, "players": [{**player, "digest": None} for player in described["players"]]}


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


def write_results(result: TournamentResult, out: Path) -> None:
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
    runs: dict[str, list[Rating]] = {}
    checkpoints = (entry for entry in result.ratings if entry.steps is not None)
    for entry in sorted(checkpoints, key=lambda entry: entry.steps or 0):
        file = Path(entry.player)
        runs.setdefault(str(file if file.is_dir() else file.parent.parent), []).append(entry)
    return runs
