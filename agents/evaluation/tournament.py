"""Round robins. Each player meets a table of copies of each other, which is fair for any table size."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aggravation_env import InputError, LoadedPlayer, Rules, load_players, make_player, player_names
from aggravation_env.common.checkpoint import HISTORY
from aggravation_env.common.checks import whole_number
from aggravation_env.common.files import PathLike, parse_json, read_text, require_version, write_atomically
from aggravation_env.common.progress import progress_bar
from aggravation_env.common.reportable import Reportable
from aggravation_env.common.stored_rules import stored_rules

from ..folders import claimed, is_unused
from ..seeds import Purpose, derive_seed
from ..workers import open_workers
from .lineup import lineup_of, listed
from .matches import MAX_GAMES
from .ratings import fit_ratings
from .scoring import CHUNK, Match, chunks, play_chunk
from .statistics import Interval, Sums, rate_interval

FORMAT = 1
STATE = "matches.json"
MAX_ENTRANTS = 100
ANCHOR = "random"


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
    """

    rules: Rules
    seed: int
    ratings: tuple[Rating, ...]
    cross_table: tuple[Pairing, ...]
    settings: tuple[dict[str, Any], ...]


class Entrant(NamedTuple):
    player: LoadedPlayer
    steps: int | None
    digest: str  # of its file, so that a tournament does not go on with a player that has changed


@dataclasses.dataclass(frozen=True)
class RoundRobin:
    """Everything that fixes a tournament's games."""

    entrants: tuple[Entrant, ...]
    rules: Rules
    games: int
    seed: int

    @classmethod
    def gather(cls, players: Sequence[Any], rules: Rules | None, games: int, seed: int, **loading: Any) -> RoundRobin:
        specs = [part for spec in listed(players) for part in _checkpoints_or_itself(spec)]
        whole_number("The number of players in a tournament", len(specs), 1, MAX_ENTRANTS)
        games, seed = whole_number("games", games, 1, MAX_GAMES), whole_number("seed", seed, 0)
        entrants: dict[str, Entrant] = {}
        loaded = load_players(specs, rules, **loading)
        rules = loaded[0].rules
        for entrant in map(_entrant, specs, loaded):
            if entrants.setdefault(entrant.player.name, entrant) is not entrant:
                raise InputError(f"{entrant.player.name} is entered twice. Each player needs a name of its own.")
        entrants.setdefault(ANCHOR, _entrant(ANCHOR, make_player(ANCHOR, rules)))
        if len(entrants) < 2:
            raise InputError(f"A tournament needs a player besides {ANCHOR}.")
        return cls(tuple(entrants.values()), rules, -(-games // rules.sides) * rules.sides, seed)

    @property
    def thread_safe(self) -> bool:
        return all(entrant.player.thread_safe for entrant in self.entrants)

    def schedule(self) -> list[tuple[int, int]]:
        pairs = itertools.combinations if self.rules.sides == 2 else itertools.permutations
        return list(pairs(range(len(self.entrants)), 2))

    def describe(self) -> dict[str, Any]:
        players = [{**entrant.player.settings, "digest": entrant.digest} for entrant in self.entrants]
        return {"players": players, "rules": stored_rules(self.rules), "games": self.games, "seed": self.seed}

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.describe()).encode()).hexdigest()[:8]


def _checkpoints_or_itself(spec: Any) -> Sequence[Any]:
    if isinstance(spec, os.PathLike) or (isinstance(spec, str) and spec.strip().lower() not in player_names()):
        return sorted(Path(spec, HISTORY).glob("step-*.safetensors")) or [spec]
    return [spec]


def _entrant(spec: Any, player: LoadedPlayer) -> Entrant:
    """A player that was loaded earlier may have outlived its file, so only one that is named here has a digest."""
    if not isinstance(spec, str | os.PathLike) or player.source is None:
        return Entrant(player, None, "")
    return Entrant(player, player.training_steps, hashlib.sha256(player.source.read_bytes()).hexdigest()[:16])


def _play_part(plan: RoundRobin, task: tuple[tuple[int, int], range]) -> np.ndarray:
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
        players: Anything that `load_player` takes. A run folder enters all of its checkpoints.
        rules: The rules; by default those of `rules_for`.
        games: How many games for each pairing.
        seed: Fixes the dice and all random choices.
        out: A folder in which finished matches are kept, so that the same call goes on where it stopped.
        threads: How many threads to use; by default one for each core. They never change a result.
        ray: True to run on a local Ray, or the address of a cluster.
        progress: Show a progress bar on stderr.
        network: As in `load_player`, for checkpoints of your own network.

    Raises:
        InputError: An argument is not as described, or a player does not fit the rules.
        PlayerError: A user's player failed or chose an illegal action.
    """
    plan = RoundRobin.gather(players, rules, games, seed, network=network)
    return play_tournament(plan, None if out is None else Path(out), threads, ray, progress)


def play_tournament(
    plan: RoundRobin, out: Path | None, threads: int | None, ray: bool | str, progress: bool
) -> TournamentResult:
    if out and not is_unused(out) and not (out / STATE).is_file():
        raise FileExistsError(f"{out} already holds something else. Choose another --out.")
    schedule = plan.schedule()
    with claimed(out) if out else contextlib.nullcontext():
        outcomes = _read_state(out / STATE, plan) if out else {}
        to_play = schedule[len(outcomes) :]
        with open_workers(threads, ray) as workers, progress_bar("Tournament", progress) as report:
            parts = workers.map(_play_part, plan, ((pair, part) for pair in to_play for part in chunks(plan.games)))
            with contextlib.closing(parts):
                for pair in to_play:
                    outcomes[pair] = np.asarray(sum(itertools.islice(parts, -(-plan.games // CHUNK)))).tolist()
                    report(len(outcomes) / len(schedule), f"{len(outcomes)} of {len(schedule)} matches")
                    if out:
                        state = {
                            "format": FORMAT,
                            **plan.describe(),
                            "deals_by_wins": list(outcomes.values()),
                        }
                        write_atomically(out / STATE, json.dumps(state))
    return _result(plan, outcomes)


def _read_state(path: Path, plan: RoundRobin) -> dict[tuple[int, int], list[int]]:
    if not path.exists():
        return {}
    try:
        state = parse_json(read_text(path, "tournament", 64 << 20))
        require_version(state["format"], FORMAT)
        changed = [key for key, value in plan.describe().items() if state[key] != value]
        if changed:
            raise InputError(f"it was played with other {' and '.join(changed)}")
        played = np.array(state["deals_by_wins"], np.int64).reshape(-1, plan.rules.sides + 1)
        if (played < 0).any() or (played.sum(axis=1) * plan.rules.sides != plan.games).any():
            raise InputError("it is damaged")
        return dict(zip(plan.schedule(), played.tolist(), strict=False))
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise InputError(f"Cannot go on from {path}: {error}. Choose another --out.") from None


def _result(plan: RoundRobin, outcomes: dict[tuple[int, int], list[int]]) -> TournamentResult:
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
    )
