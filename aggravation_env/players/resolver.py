"""The one resolver: from whatever stands for a player to the player."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..common.checkpoint import Checkpoint, checkpoint_in, load_checkpoint, runs_of_sweep, unfinished_run
from ..common.checks import InputError, known_keys, nearest, whole_number
from ..common.files import user_path
from ..common.imports import import_object, is_import_path
from ..common.models import LoadOptions, Model
from ..common.name_clashes import warn_if_hidden, warn_if_yielding, yields_to_path
from ..rules import Rules, require_rules
from .base import LoadedPlayer
from .checkpoints import checkpoint_player
from .fitting import model_player
from .loaders import loader_for
from .names import NAMED, split_depth
from .pools import LoadedPool, LoadedSweep, OpponentPool
from .wrappers import wrap

_USES = {
    "sample": "policy networks, and functions and models that return logits, when they are loaded",
    "observation": "functions and other libraries' models, when they are loaded",
    "trust_pickle": ".zip models",
    "network": "checkpoints of a network of your own",
    "vec_normalize": "Stable-Baselines3 models that were trained under VecNormalize",
}


class Resolver:
    """Loads players for one set of rules. An option is offered to each, and must take effect on at least one."""

    def __init__(self, rules: Rules, options: LoadOptions | None = None, *, load_once: bool = False) -> None:
        self._rules, self._options = require_rules(rules), options or LoadOptions()
        self._load_once, self._loaded = load_once, dict[object, LoadedPlayer]()

    def load(self, player: Any, depth: int | None = None) -> LoadedPlayer:
        is_text = isinstance(player, str | os.PathLike)
        key = player if is_text else id(player)
        if not self._load_once or key not in self._loaded:
            text, named_depth = _text_and_depth(player) if is_text else ("", None)
            loaded = self._from_text(player, text) if is_text else self._from_object(player)
            self._loaded[key] = searching(loaded, named_depth, depth)
        return self._loaded[key]

    def _from_text(self, given: str | os.PathLike, text: str) -> LoadedPlayer:
        if name := _built_in(given, text):
            warn_if_hidden(text, "the built-in player")
            return NAMED[name].make(self._rules)
        if path := _path_of(given, text):
            return self._from_path(path, text)
        if not is_import_path(text):
            raise InputError(
                f"Unknown player {text[:200]!r}: not a name, a run folder, a checkpoint, a .zip, an .onnx or "
                f"module:name. {nearest(text, NAMED)}"
            )
        player = copy.copy(self._from_object(import_object(text), text))
        file = getattr(sys.modules[text.partition(":")[0]], "__file__", None)
        player.source = Path(file) if file else None
        return player

    def _from_path(self, path: Path, name: str) -> LoadedPlayer:
        if runs := _seeds_in(path):
            return LoadedSweep([self._from_path(run, str(run)) for run in runs], name, path)
        if loader := loader_for(path):
            player = self._from_object(loader.load(path, self._rules, self._options), name)
        else:
            path = checkpoint_in(path)
            player = self._from_object(checkpoint := load_checkpoint(path), name)
            if unfinished := unfinished_run(path, checkpoint):
                player.unfinished, player.notes = unfinished, (*player.notes, unfinished.note)
        player.source = path
        return player

    def _from_object(self, player: Any, name: str | None = None) -> LoadedPlayer:
        rules, options = self._rules, self._options
        if isinstance(player, LoadedPlayer):
            player._require_rules(rules)
            return player
        if isinstance(player, Mapping) and "players" in player:  # a pool, as it stands in the JSON of a spec
            known_keys("key of a pool", player, ("players", "weights"))
            return self._from_object(OpponentPool(**player))
        if isinstance(player, OpponentPool):
            return LoadedPool([self.load(member) for member in player.players], player.weights, rules)
        if isinstance(player, Checkpoint):
            if player.has_users_network:
                options.applied.add("network")
            return checkpoint_player(player, name or "checkpoint", rules, options.sample, options.network)
        if isinstance(player, Model):
            return model_player(player, name or "model", rules, options)
        return wrap(player, name, rules, options)

    def require_options_applied(self, players: list[LoadedPlayer]) -> None:
        """Judged by the players that came out where they show it, so that no kind of player can drop an option."""
        members, options = [member for player in players for member in player.members], self._options
        applied = dict.fromkeys(options.applied, True) | {
            "sample": any(member.sample for member in members),
            "observation": any(member.observation == options.observation for member in members),
        }
        for option, use in _USES.items():
            if getattr(options, option) and not applied.get(option):
                names = " or ".join(dict.fromkeys(player.name for player in players))
                if option == "observation" and (seen := [member for member in members if member.observation]):
                    use += f". {seen[0].name} takes {seen[0].observation}, but {options.observation} was asked for"
                flag = "--" + option.replace("_", "-")
                raise InputError(f"{option} ({flag}) cannot apply to {names}. It is for {use}. Leave it out.")
        options.require_all_statistics_used()


def own_rules(player: Any) -> Rules | None:
    if isinstance(player, LoadedPlayer | Checkpoint):
        return player.rules
    if isinstance(player, OpponentPool):
        return next(filter(None, map(own_rules, player.players)), None)
    if not isinstance(player, str | os.PathLike):
        return None
    text = _text_and_depth(player)[0]
    if _built_in(player, text) or not (path := _path_of(player, text)):
        return None
    if loader := loader_for(path):
        return loader.rules_of(path) if hasattr(loader, "rules_of") else None
    return load_checkpoint(checkpoint_in([*runs_of_sweep(path), path][0])).rules


def searching(player: LoadedPlayer, named_depth: int | None, depth: int | None) -> LoadedPlayer:
    if None not in (named_depth, depth) and named_depth != depth:
        raise InputError(f"{player.name}@{named_depth} cannot also search to depth {depth}. Give one of the two.")
    depth = named_depth if depth is None else whole_number("depth", depth, 0)
    return player if depth is None or depth == player.depth else player._searching(depth)


def _text_and_depth(player: str | os.PathLike) -> tuple[str, int | None]:
    text = os.path.expanduser(os.fspath(player))
    is_name = isinstance(player, str) and _built_in(player, split_depth(text)[0])
    return (text, None) if os.path.exists(text) and not is_name else split_depth(text)


def _built_in(given: object, text: str) -> str | None:
    name = text.strip().lower()
    return name if isinstance(given, str) and name in NAMED and not yields_to_path(text) else None


def _path_of(given: object, text: str) -> Path | None:
    if isinstance(given, str):
        warn_if_yielding(text)
    # Stable-Baselines3 adds .zip to a name when it saves, and when it loads.
    found = next(filter(os.path.exists, (text, f"{text}.zip")), None)
    return user_path(os.path.join(os.curdir, found)) if found else None


def _seeds_in(folder: Path) -> list[Path]:
    runs = runs_of_sweep(folder)
    settings = list(dict.fromkeys(str(run.parent) for run in runs))
    if len(settings) > 1:
        raise InputError(
            f"The runs in {folder} differ in their settings, so they are not seeds of one experiment. Name the folder "
            f"of one setting: {', '.join(settings[:8])}{', ...' if len(settings) > 8 else ''}."
        )
    return runs
