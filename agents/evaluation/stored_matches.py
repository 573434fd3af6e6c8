"""The finished matches in a tournament's folder. One is reused only if both of its players are unchanged."""

from __future__ import annotations

import contextlib
import itertools
import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import InputError
from aggravation_env.common.files import parse_json, read_text, require_version, write_atomically

from ..folders import claimed, is_unused
from .round_robin import Outcomes, Pair, RoundRobin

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
