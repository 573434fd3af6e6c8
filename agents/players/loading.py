"""From whatever names a player to the player."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from aggravation_env.checks import nearest, shown
from aggravation_env.engine.observations import DEFAULT_OBSERVATION, observation_code
from aggravation_env.files import PathLike
from aggravation_env.lookahead import ValuePlayer
from aggravation_env.networks.checkpoint import POLICY, Checkpoint, load_checkpoint
from aggravation_env.networks.values import ValueNetwork
from aggravation_env.players.base import BatchPlayer, OneByOne, Player
from aggravation_env.players.named import PLAYER_NAMES, as_batch_player, make_player, split_depth
from aggravation_env.rules import Rules, require_rules, with_options

from ..solver.solution import solve
from .foreign import FunctionPlayer, Policy, import_agent, is_import_path
from .policies import MoveScorer
from .sb3_zip import load_sb3_zip

PlayerSpec: TypeAlias = PathLike | Player | Policy

PERFECT = "perfect"
NAMES = (*PLAYER_NAMES, PERFECT)
BEST, LATEST, HISTORY = "best.safetensors", "latest.safetensors", "checkpoints"


def load_player(
    player: PlayerSpec,
    rules: Rules | None = None,
    *,
    seed: int | None = None,
    sample: bool = False,
    depth: int | None = None,
    observation: str | None = None,
    trust_pickle: bool = False,
) -> BatchPlayer:
    """A player from a name, a run folder, a checkpoint, an SB3 `.zip`, "module:name", a Player or a function.

    Without `rules` a checkpoint brings its own. A policy network plays its best move unless `sample` is
    set; a value network searches `depth` rolls ahead. `observation` is what a function or a `.zip` is shown.
    """
    rules = rules_for([player]) if rules is None else require_rules(rules)
    kind = None if observation is None else observation_code(observation)
    label = None
    if isinstance(player, str | os.PathLike):
        label, named_depth = _split(player)
        depth = named_depth if depth is None else depth
        name = _known_name(player)
        if name in PLAYER_NAMES:
            return make_player(name, rules, seed, depth=depth)
        if name == PERFECT:
            return solve(rules, progress=True)
        if path := checkpoint_path(player):
            return player_of(load_checkpoint(path), label, rules, sample=sample, depth=depth, seed=seed)
    if depth:
        raise ValueError(f"{label or 'That player'} cannot search. A depth is for value networks.")
    if label is not None:
        if _is_zip(label) and os.path.exists(label):
            return load_sb3_zip(Path(label), rules, kind, sample, seed, trust_pickle)
        if not is_import_path(label):
            raise ValueError(
                f"Unknown player {label[:200]!r}: not a name, a run folder, a checkpoint, a .zip or "
                f"module:name. {nearest(label, NAMES)}"
            )
        player = import_agent(label)
    if isinstance(player, BatchPlayer):
        return as_batch_player(player, rules)
    if isinstance(player, Player) and not isinstance(player, type):
        return OneByOne(player, rules, label)
    if not callable(player):
        raise ValueError(f"{label or shown(player)} is neither a Player nor a function of observations and masks.")
    kind = observation_code(DEFAULT_OBSERVATION) if kind is None else kind
    return FunctionPlayer(label or getattr(player, "__name__", type(player).__name__), rules, player, kind)


def player_of(
    checkpoint: Checkpoint,
    name: str,
    rules: Rules,
    *,
    sample: bool = False,
    depth: int | None = None,
    seed: int | None = None,
) -> BatchPlayer:
    require_fit(checkpoint, name, rules)
    if checkpoint.kind != POLICY:
        network = ValueNetwork(name, rules, checkpoint.network())
        return ValuePlayer(f"{name}@{depth}" if depth else name, network, depth or 0)
    if depth:
        raise ValueError(f"{name} is a policy and cannot search. A depth is for value networks.")
    return MoveScorer(name, rules, checkpoint.network(), sample, seed)


def require_fit(checkpoint: Checkpoint, name: str, rules: Rules) -> None:
    if checkpoint.rules != rules:
        raise ValueError(
            f"{name} was trained for {checkpoint.rules!r}, which does not fit {rules!r}. Use its own rules, "
            "or a checkpoint trained for these."
        )


def rules_for(players: Iterable[object], options: Mapping[str, Any] | None = None) -> Rules:
    """The rules of the first player that has its own, or else the default ones, with `options` applied."""
    for player in players:
        if isinstance(player, BatchPlayer):
            return with_options(player.rules, options or {})
        if isinstance(player, str | os.PathLike) and (path := checkpoint_path(player)):
            return with_options(load_checkpoint(path).rules, options or {})
    return Rules(**options or {})


def checkpoint_path(spec: PathLike) -> Path | None:
    """The checkpoint file that `spec` stands for, if it stands for one. A run folder gives its best."""
    label = _split(spec)[0]
    if _known_name(spec) or not os.path.exists(label) or _is_zip(label):
        return None
    path = Path(label)
    if not path.is_dir():
        return path
    for name in (BEST, LATEST):
        if (path / name).is_file():
            return path / name
    raise ValueError(f"{path} has no {BEST} or {LATEST}. Name a run folder of `aggravation train`.")


def _split(spec: PathLike) -> tuple[str, int | None]:
    text = os.path.expanduser(os.fspath(spec))
    return (text, None) if os.path.exists(text) else split_depth(text)


def _known_name(spec: PathLike) -> str | None:
    name = split_depth(spec)[0].strip().lower() if isinstance(spec, str) else None
    return name if name in NAMES else None


def _is_zip(label: str) -> bool:
    return label.lower().endswith(".zip")
