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
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import choix
import numpy as np
from scipy import special

from aggravation_env import (
    InputError,
    LoadedPlayer,
    Observation,
    Rules,
    ValuePlayer,
    load_player,
    load_players,
    make_player,
    player_names,
)
from aggravation_env.formats.checkpoint import V2, is_checkpoint, load_checkpoint
from aggravation_env.formats.model import REWARDS_ONLY, foreign_kind
from aggravation_env.formats.rules import stored_rules
from aggravation_env.formats.runs import checkpoints_of, runs_of_sweep
from aggravation_env.util.checks import listed, whole_number
from aggravation_env.util.files import PathLike, parse_json, read_text, require_version, user_path, write_atomically
from aggravation_env.util.reporting import Reportable

from ..folders import claimed, is_unused
from ..identity import champion_was_v1, digest_of, is_built_in, require_no_coalition
from ..plots import plot_ratings, plot_strength
from ..seeds import Purpose, derive_seed
from ..text import to_csv
from .matches import MAX_GAMES, playing
from .replies import Replies
from .results import Rate, rate_of, sharpest
from .scoring import Chunk, Match, chunks, lineup_of, luck_judge
from .statistics import ERROR_RATE, Estimate, Interval, LuckSums, Sums

MAX_ENTRANTS = 100
ANCHOR = "random"  # it always enters, and has the rating 0
FORMAT = 3  # one that began in 1 or 2 takes no luck out, and is stored in 2
STATE = "matches.json"
RESULTS = "results.json", "ratings.csv", "cross_table.csv", "ratings.png", "strength.png"  # the command writes these
_SETTINGS = ("name", "observation", "sample", "depth")
_SECONDS_BETWEEN_SAVES = 1
_ELO = 400 / math.log(10)
_UNADJUSTED = "This tournament began before luck was taken out, and goes on without. To have that, use a new folder."

Pair = tuple[int, int]  # the numbers of the lone entrant, and of the one that is copied


class Outcome(NamedTuple):
    """How a match went for the lone entrant."""

    deals: list[int]  # in how many it won 0, 1, ... games
    less_luck: list[float] | None  # the sum of the deals' adjusted scores, and that of their squares

    def turned(self) -> Outcome:
        """For the other entrant, if there are two sides: each score `s` becomes `2 - s`."""
        if self.less_luck is None:
            return Outcome(self.deals[::-1], None)
        (total, squares), count = self.less_luck, sum(self.deals)
        return Outcome(self.deals[::-1], [2 * count - total, 4 * count - 4 * total + squares])

    def rate(self, player: str) -> Rate:
        wins, sides = Sums(), len(self.deals) - 1
        wins.add(np.arange(sides + 1), np.full(sides + 1, sides), np.array(self.deals))
        if self.less_luck is None:
            return rate_of(player, wins, None)
        total, squares = self.less_luck
        return rate_of(player, wins, dataclasses.replace(wins, total=total, squares=squares, weighted=sides * total))


Outcomes = dict[Pair, Outcome]


@dataclasses.dataclass(frozen=True)
class Rating:
    """One player's strength on the Elo scale."""

    player: str
    rating: float
    interval: Interval
    steps: int | None  # of training, for a checkpoint
    lead: float | None  # over the next in the ranking
    lead_interval: Interval | None


@dataclasses.dataclass(frozen=True)
class Pairing(Rate):
    """One player against a table of copies of the other."""

    player: str  # unlike that of a `Rate`, it counts when two are compared
    opponent: str


@dataclasses.dataclass(frozen=True)
class TournamentResult(Reportable):
    """What `tournament` found.

    Attributes:
        rules: The rules.
        seed: The seed that was asked for.
        ratings: Best first: each `player` with its `rating` on the Elo scale, where random has 0, the 95%
            `interval`, and for a checkpoint its training `steps`. All but the last have their `lead` over the next,
            with its `lead_interval`. Those hold together: it is 95% sure that none of them misses.
        cross_table: Each `player` against copies of each `opponent`: `games`, `wins`, `win_rate`, `interval`,
            `adjusted_win_rate` and `adjusted_interval`. The ratings rest on the adjusted rates, if there are any.
        settings: The `settings` of each player.
        luck: Whose values judged the luck, or None.
        notes: What a reader should know, such as that a stored tournament goes on without adjustment.
        matches: How many matches the tournament has.
        reused: How many of them were taken from `out`, and not played by this call.
    """

    rules: Rules
    seed: int
    ratings: tuple[Rating, ...]
    cross_table: tuple[Pairing, ...]
    settings: tuple[dict[str, Any], ...]
    luck: str | None
    notes: tuple[str, ...] = dataclasses.field(default=(), compare=False)
    matches: int = dataclasses.field(default=0, compare=False)
    reused: int = dataclasses.field(default=0, compare=False)


def tournament(
    players: Sequence[Any],
    rules: Rules | None = None,
    games: int = 2000,
    seed: int = 0,
    *,
    luck: Any = "auto",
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
        luck: As in `evaluate`.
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
    code = {"network": network, "observation": observation, "algorithm": algorithm}
    plan = RoundRobin.gather(players, rules, games, seed, luck, **code)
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
    luck: ValuePlayer | None = None
    format: int = FORMAT

    @classmethod
    def gather(
        cls, players: Sequence[Any], rules: Rules | None, games: int, seed: int, luck: Any, **loading: Any
    ) -> RoundRobin:
        """Load the entrants. `loading` holds options of `load_players`."""
        given = [entry for player in listed(players) for entry in _entries_of(player)]
        whole_number("The number of players in a tournament", len(given), 1, MAX_ENTRANTS)
        games, seed = whole_number("games", games, 1, MAX_GAMES), whole_number("seed", seed, 0)
        loaded = _named_apart(given, load_players(given, rules, **loading))
        rules = loaded[0].rules
        require_no_coalition(loaded, "a tournament")
        if all(player.name != ANCHOR for player in loaded):
            given, loaded = [*given, ANCHOR], [*loaded, make_player(ANCHOR, rules)]
        if len(loaded) < 2:
            raise InputError(f"A tournament needs a player besides {ANCHOR}.")
        statistics = _statistics_identity(loading.get("vec_normalize", []), loaded)
        entrants = (_entrant(*entry, loading, statistics) for entry in zip(given, loaded, strict=True))
        plan = cls(tuple(entrants), rules, -(-games // rules.sides) * rules.sides, seed)
        return dataclasses.replace(plan, luck=luck_judge(luck, rules, plan.games * len(plan.schedule())))

    @property
    def luck_name(self) -> str | None:
        return self.luck.name if self.luck else None

    def match(self, lone: int, copied: int) -> Match:
        """Each match has dice of its own."""
        lineup = lineup_of(self.entrants[lone].player, self.entrants[copied].player, self.rules)
        return Match(lineup, derive_seed(self.seed, Purpose.TOURNAMENT, lone, copied), self.luck)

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
    return list(checkpoints_of(folder).values()) or runs_of_sweep(folder) or [given]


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
        plan, outcomes, note = _reusable(out, plan) if out and (out / STATE).exists() else (plan, {}, "")
        schedule, reused, saved_at = plan.schedule(), len(outcomes), time.monotonic()
        to_play = [pair for pair in schedule if pair not in outcomes]
        random.Random(0).shuffle(to_play)  # so that the first matches are a fair guide to the time that all will take
        if progress:
            print(f"Tournament: {reused:,} of {len(schedule):,} matches are reused.{note}", file=sys.stderr)
        matches, replies = [plan.match(*pair) for pair in to_play], Replies()
        try:
            with playing(matches, [plan.games] * len(matches), threads, ray, progress) as played:
                for pair, match in zip(to_play, matches, strict=True):
                    outcomes[pair] = _outcome((next(played)[1] for _ in chunks(plan.games)), match, replies)
                    if out and time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                        _save(out, plan, outcomes)
                        saved_at = time.monotonic()
        finally:
            if out and len(outcomes) > reused:
                _save(out, plan, outcomes)
    return _result(plan, {pair: outcomes[pair] for pair in schedule}, reused, replies)


def _outcome(played: Iterable[Chunk], match: Match, replies: Replies) -> Outcome:
    deals, sums = np.zeros(match.lineup.rules.sides + 1, np.int64), LuckSums()
    for chunk in played:
        deals += np.bincount(chunk.by_deal(chunk.won)[0].astype(np.int64), minlength=len(deals))
        chunk.add_to(sums, chunk.won, chunk.luck)
        replies.add(match.lineup.players, chunk.replies)
    adjusted = sums.adjusted()
    return Outcome(deals.tolist(), [adjusted.total, adjusted.squares] if match.luck else None)


def _result(plan: RoundRobin, outcomes: Outcomes, reused: int, replies: Replies) -> TournamentResult:
    names = [entrant.player.name for entrant in plan.entrants]
    # With two sides a pair plays one match, which is shown from both sides.
    turned = {pair[::-1]: outcome.turned() for pair, outcome in outcomes.items() if plan.rules.sides == 2}
    rates = {pair: outcome.rate(names[pair[0]]) for pair, outcome in sorted((outcomes | turned).items())}
    cross_table = tuple(Pairing(**vars(rate), opponent=names[copied]) for (_, copied), rate in rates.items())
    ratings, anchor = Ratings({pair: rates[pair] for pair in outcomes}, plan.rules.sides), names.index(ANCHOR)
    ranking, rated = ratings.best_first(), []
    for number, behind in itertools.zip_longest(ranking, ranking[1:]):
        # The results pick the neighbours, so an interval for one pair alone would miss too often.
        lead = (None, None) if behind is None else ratings.lead(number, behind, len(names) - 1)
        rated.append(Rating(names[number], *ratings.lead(number, anchor), plan.entrants[number].steps, *lead))
    settings = tuple(replies.settings(entrant.player) for entrant in plan.entrants)
    about = settings, plan.luck_name, (_UNADJUSTED,) * (plan.format < FORMAT)
    return TournamentResult(plan.rules, plan.seed, tuple(rated), cross_table, *about, len(outcomes), reused)


class Ratings:
    """A Bradley-Terry fit to the rates of matches of equal length. Their errors carry over to it by its slopes."""

    def __init__(self, matches: Mapping[Pair, Rate], sides: int) -> None:
        (lone, copied), games = np.transpose(list(matches)), next(iter(matches.values())).games
        rates, intervals = map(np.array, zip(*map(sharpest, matches.values()), strict=True))
        # Half a win each way keeps a rating finite when a player wins or loses every game.
        rates, count = (rates * games + 0.5) / (games + 1), max(*lone, *copied) + 1
        # A win against `sides - 1` copies counts once for each, so that equal players come out equal.
        wins, losses, beats = rates * (sides - 1), 1 - rates, np.zeros((count, count))
        np.add.at(beats, (lone, copied), wins)
        np.add.at(beats, (copied, lone), losses)
        self._strengths = choix.ilsr_pairwise_dense(beats / beats.max(), max_iter=1000, tol=1e-6)
        chances = special.expit(self._strengths[lone] - self._strengths[copied])
        signs = np.eye(count)[lone] - np.eye(count)[copied]  # [match, player]
        curvature = (signs.T * (wins + losses) * chances * (1 - chances)) @ signs
        slopes = np.linalg.solve(curvature + 1, signs.T * ((sides - 1) * (1 - chances) + chances))  # + 1 fixes the mean
        # As log odds, since a rating grows without bound as a rate nears 0 or 1.
        ends = special.logit(np.clip(intervals, ERROR_RATE / 2 / games, 1 - ERROR_RATE / 2 / games))
        self._margins = slopes * rates * (1 - rates) * np.ptp(ends, axis=1) / 2

    def best_first(self) -> list[int]:
        return np.argsort(-self._strengths, kind="stable").tolist()

    def lead(self, player: int, other: int, among: int = 1) -> Estimate:
        """One's rating less the other's. The 95% interval is widened so that `among` of them hold together."""
        lead = _ELO * float(self._strengths[player] - self._strengths[other])
        margin = _ELO * float(np.linalg.norm(self._margins[player] - self._margins[other]))
        margin *= float(special.ndtri(ERROR_RATE / 2 / among) / special.ndtri(ERROR_RATE / 2))
        return lead, (lead - margin, lead + margin)


def _save(folder: Path, plan: RoundRobin, outcomes: Outcomes) -> None:
    state = {"format": plan.format, **plan.describe(), "identities": [entrant.identity for entrant in plan.entrants]}
    state |= {"pairs": list(outcomes), "deals_by_wins": [outcome.deals for outcome in outcomes.values()]}
    if plan.format == FORMAT:
        state |= {"luck": plan.luck_name, "less_luck": [outcome.less_luck for outcome in outcomes.values()]}
    write_atomically(folder / STATE, json.dumps(state))


def _reusable(folder: Path, plan: RoundRobin) -> tuple[RoundRobin, Outcomes, str]:
    """The plan as the folder began it, and its stored matches between unchanged players.

    If there are other matches, a note says where the old results went.
    """
    plan, identities, stored = _read(folder / STATE, plan)
    again = [
        number
        for number, (entrant, identity) in enumerate(zip(plan.entrants, identities, strict=True))
        if entrant.identity is None or entrant.identity != identity
    ]
    outcomes = {pair: one for pair, one in stored.items() if pair[0] not in again and pair[1] not in again}
    if len(outcomes) == len(stored):
        return plan, outcomes, ""
    earlier = next(path for count in itertools.count(1) if not (path := folder / f"earlier-{count}").exists())
    earlier.mkdir()
    shutil.copy(folder / STATE, earlier)
    for name in RESULTS:
        with contextlib.suppress(FileNotFoundError):
            (folder / name).rename(earlier / name)
    _save(folder, plan, outcomes)
    names = ", ".join(plan.entrants[number].player.name for number in again)
    note = f" These are code or have changed, and play again: {names}. The old results are in {earlier}."
    return plan, outcomes, note


def _read(path: Path, plan: RoundRobin) -> tuple[RoundRobin, list[Any], Outcomes]:
    """The plan in the file's format, each player's identity, and the matches. Another tournament's file is refused."""
    try:
        state, schedule = parse_json(read_text(path, "tournament", 64 << 20)), plan.schedule()
        require_version(state["format"], FORMAT)
        stored, wanted = _without_digests(state), _without_digests(plan.describe())
        if changed := [key for key, value in wanted.items() if stored[key] != value]:
            shown = _other_players(stored["players"], wanted["players"]) if "players" in changed else ""
            raise InputError(f"it was played with other {' and '.join(changed)}{shown}")
        if state["format"] < FORMAT:
            plan = dataclasses.replace(plan, luck=None, format=2)
        elif state["luck"] != plan.luck_name:
            raise InputError(f"it was played with --luck {state['luck'] or 'none'}")
        played = np.array(state["deals_by_wins"], np.int64).reshape(-1, plan.rules.sides + 1)
        if state["format"] == 1:  # it knew players by their files alone, and played in the order of the schedule
            state |= {"identities": [player["digest"] for player in state["players"]], "pairs": schedule[: len(played)]}
        sums = np.array(state["less_luck"], float).reshape(len(played), 2) if plan.luck else None
        found = map(Outcome, played.tolist(), itertools.repeat(None) if sums is None else sums.tolist())
        outcomes = dict(zip(map(tuple, state["pairs"]), found, strict=True))
        fits = outcomes.keys() <= set(schedule) and len(state["identities"]) == len(plan.entrants)
        fits &= sums is None or bool(np.isfinite(sums).all())
        if not fits or (played < 0).any() or (played.sum(axis=1) * plan.rules.sides != plan.games).any():
            raise InputError("it is damaged")
        return plan, list(state["identities"]), {pair: outcomes[pair] for pair in schedule if pair in outcomes}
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
    for file, table, first in (ratings, result.ratings, "rating steps"), (cross_table, result.cross_table, "opponent"):
        write_atomically(file, to_csv([_as_columns(vars(row), first) for row in table]))
    if importlib.util.find_spec("matplotlib") is None:
        print("No plots: they need the [plot] extra.", file=sys.stderr)
        return
    plot_ratings(result.ratings, ratings_picture)
    if runs := _checkpoints_by_run(result):
        plot_strength(runs, strength_picture)


def _as_columns(row: dict[str, Any], first: str) -> dict[str, Any]:
    """A row with the `first` fields after the player, and two columns for each interval."""
    columns = dict.fromkeys(["player", *first.split()])
    for key, value in row.items():
        ends = (key.replace("interval", end) for end in ("low", "high"))
        columns |= zip(ends, value or (None, None), strict=True) if key.endswith("interval") else {key: value}
    return columns


def _checkpoints_by_run(result: TournamentResult) -> dict[str, list[Rating]]:
    """The ratings of checkpoints, by the run folder in their names and in the order of their steps."""
    runs: dict[str, list[Rating]] = {}
    checkpoints = (entry for entry in result.ratings if entry.steps is not None)
    for entry in sorted(checkpoints, key=lambda entry: entry.steps or 0):
        file = Path(entry.player)
        runs.setdefault(str(file if file.is_dir() else file.parent.parent), []).append(entry)
    return runs
