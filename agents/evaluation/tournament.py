"""Round robins. Each player meets a table of copies of each other, which is fair for any table size."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aggravation_env.checks import whole_number
from aggravation_env.files import PathLike, parse_json, read_text, require_version, write_atomically
from aggravation_env.networks.checkpoint import load_checkpoint
from aggravation_env.players.base import BatchPlayer
from aggravation_env.rules import Rules, require_rules

from ..folders import claimed, is_unused
from ..players.loading import HISTORY, PlayerSpec, checkpoint_path, load_player, rules_for
from ..progress import progress_bar
from ..seeds import Use, derive_seed
from ..workers import open_workers
from .matches import MAX_GAMES, listed, seat_players
from .ratings import fit_ratings
from .results import Reportable, settings_of
from .scoring import STRETCH, Match, play_stretch, stretches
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
    rules: Rules
    seed: int
    ratings: tuple[Rating, ...]  # best first
    cross_table: tuple[Pairing, ...]
    settings: tuple[dict[str, Any], ...]


class Entrant(NamedTuple):
    player: BatchPlayer
    steps: int | None
    digest: str  # of its file, so that a tournament does not go on with a player that has changed


@dataclasses.dataclass(frozen=True)
class Field:
    """Everything that fixes a tournament's games."""

    entrants: tuple[Entrant, ...]
    rules: Rules
    games: int
    seed: int

    @classmethod
    def gather(cls, players: Sequence[PlayerSpec], rules: Rules | None, games: int, seed: int, **loading: Any) -> Field:
        specs = [part for spec in listed(players) for part in _checkpoints_or_itself(spec)]
        whole_number("The number of players in a tournament", len(specs), 1, MAX_ENTRANTS)
        rules = rules_for(specs) if rules is None else require_rules(rules)
        games, seed = whole_number("games", games, 1, MAX_GAMES), whole_number("seed", seed, 0)
        entrants: dict[str, Entrant] = {}
        for spec in specs:
            entrant = _entrant(spec, load_player(spec, rules, **loading))
            if entrants.setdefault(entrant.player.name, entrant) is not entrant:
                raise ValueError(f"{entrant.player.name} is entered twice. Each player needs a name of its own.")
        entrants.setdefault(ANCHOR, _entrant(ANCHOR, load_player(ANCHOR, rules)))
        if len(entrants) < 2:
            raise ValueError(f"A tournament needs a player besides {ANCHOR}.")
        return cls(tuple(entrants.values()), rules, -(-games // rules.sides) * rules.sides, seed)

    @property
    def _thread_safe(self) -> bool:
        return all(entrant.player._thread_safe for entrant in self.entrants)

    def schedule(self) -> list[tuple[int, int]]:
        pairs = itertools.combinations if self.rules.sides == 2 else itertools.permutations
        return list(pairs(range(len(self.entrants)), 2))

    def describe(self) -> dict[str, Any]:
        players = [{**settings_of(entrant.player), "digest": entrant.digest} for entrant in self.entrants]
        return {"players": players, "rules": vars(self.rules), "games": self.games, "seed": self.seed}

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.describe()).encode()).hexdigest()[:8]


def _checkpoints_or_itself(spec: PlayerSpec) -> Sequence[PlayerSpec]:
    if isinstance(spec, str | os.PathLike) and checkpoint_path(spec):
        return sorted(Path(spec, HISTORY).glob("step-*.safetensors")) or [spec]
    return [spec]


def _entrant(spec: PlayerSpec, player: BatchPlayer) -> Entrant:
    if not isinstance(spec, str | os.PathLike):
        return Entrant(player, None, "")
    checkpoint = checkpoint_path(spec)
    module = sys.modules.get(str(spec).partition(":")[0]) if ":" in str(spec) else None
    source = checkpoint or getattr(module, "__file__", None) or (spec if str(spec).lower().endswith(".zip") else None)
    digest = hashlib.sha256(Path(source).read_bytes()).hexdigest()[:16] if source else ""
    return Entrant(player, load_checkpoint(checkpoint).steps if checkpoint else None, digest)


def _play_part(field: Field, task: tuple[tuple[int, int], range]) -> np.ndarray:
    """In how many deals the lone player won 0, 1, ... games. Each match has dice of its own."""
    (lone, copied), numbers = task
    table = seat_players(field.entrants[lone].player, field.entrants[copied].player, field.rules)
    stretch = play_stretch(Match(table, derive_seed(field.seed, Use.TOURNAMENT, lone, copied)), numbers)
    return np.bincount(stretch.by_deal(stretch.won)[0].astype(np.int64), minlength=field.rules.sides + 1)


def tournament(
    players: Sequence[PlayerSpec],
    rules: Rules | None = None,
    games: int = 2000,
    seed: int = 0,
    *,
    out: PathLike | None = None,
    threads: int | None = None,
    ray: bool | str = False,
    progress: bool = False,
) -> TournamentResult:
    """Rate players by `games` games for each pairing. A run folder enters all of its checkpoints.

    With a folder `out`, finished matches are kept there, and the same call goes on where it stopped.
    """
    return play_tournament(
        Field.gather(players, rules, games, seed), None if out is None else Path(out), threads, ray, progress
    )


def play_tournament(
    field: Field, out: Path | None, threads: int | None, ray: bool | str, progress: bool
) -> TournamentResult:
    if out and not is_unused(out) and not (out / STATE).is_file():
        raise FileExistsError(f"{out} already holds something else. Choose another --out.")
    schedule = field.schedule()
    with claimed(out) if out else contextlib.nullcontext():
        outcomes = _read_state(out / STATE, field) if out else {}
        to_play = schedule[len(outcomes) :]
        with open_workers(threads, ray) as workers, progress_bar("Tournament", progress) as report:
            parts = workers.map(
                _play_part, field, ((pair, part) for pair in to_play for part in stretches(field.games))
            )
            with contextlib.closing(parts):
                for pair in to_play:
                    outcomes[pair] = np.asarray(sum(itertools.islice(parts, -(-field.games // STRETCH)))).tolist()
                    report(len(outcomes) / len(schedule), f"{len(outcomes)} of {len(schedule)} matches")
                    if out:
                        state = {
                            "format": FORMAT,
                            **field.describe(),
                            "deals_by_wins": list(outcomes.values()),
                        }
                        write_atomically(out / STATE, json.dumps(state))
    return _result(field, outcomes)


def _read_state(path: Path, field: Field) -> dict[tuple[int, int], list[int]]:
    if not path.exists():
        return {}
    try:
        state = parse_json(read_text(path, "tournament", 64 << 20))
        require_version(state["format"], FORMAT)
        changed = [key for key, value in field.describe().items() if state[key] != value]
        if changed:
            raise ValueError(f"it was played with other {' and '.join(changed)}")
        played = np.array(state["deals_by_wins"], np.int64).reshape(-1, field.rules.sides + 1)
        if (played < 0).any() or (played.sum(axis=1) * field.rules.sides != field.games).any():
            raise ValueError("it is damaged")
        return dict(zip(field.schedule(), played.tolist(), strict=False))
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"Cannot go on from {path}: {error}. Choose another --out.") from None


def _result(field: Field, outcomes: dict[tuple[int, int], list[int]]) -> TournamentResult:
    names, sides = [entrant.player.name for entrant in field.entrants], field.rules.sides
    ratings, intervals = fit_ratings(outcomes, len(names), names.index(ANCHOR), derive_seed(field.seed, Use.TOURNAMENT))
    rated = [
        Rating(name, float(rating), (float(low), float(high)), entrant.steps)
        for name, rating, (low, high), entrant in zip(names, ratings, intervals, field.entrants, strict=True)
    ]
    both_ways = {(copied, lone): deals[::-1] for (lone, copied), deals in outcomes.items()} | outcomes
    cross_table = []
    for (lone, copied), deals in sorted(both_ways.items()):
        wins, won = Sums(), np.arange(sides + 1)
        wins.add(won, np.full(len(won), sides), np.array(deals))
        cross_table.append(
            Pairing(names[lone], names[copied], wins.games, round(wins.total), wins.mean, rate_interval(wins))
        )
    settings = tuple(settings_of(entrant.player) for entrant in field.entrants)
    return TournamentResult(
        field.rules,
        field.seed,
        tuple(sorted(rated, key=lambda entry: -entry.rating)),
        tuple(cross_table),
        settings,
    )
