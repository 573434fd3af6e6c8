"""Who enters a tournament, and which matches it has."""

from __future__ import annotations

import dataclasses
import itertools
import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from aggravation_env import InputError, LoadedPlayer, Rules, load_player, load_players, make_player, player_names
from aggravation_env.common.champion_files import V2
from aggravation_env.common.checkpoint import HISTORY, is_checkpoint, runs_of_sweep
from aggravation_env.common.checks import listed, whole_number
from aggravation_env.common.files import user_path
from aggravation_env.common.name_clashes import yields_to_path
from aggravation_env.common.stored_rules import stored_rules

from ..champions import champion_was_v1
from ..identity import digest_of, digest_of_code
from .matches import MAX_GAMES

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
    is_name = isinstance(spec, str) and spec.strip().lower() in ("", *player_names()) and not yields_to_path(spec)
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
