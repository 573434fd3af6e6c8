"""Load the players that a config names, and know them again when the run is resumed.

The weights that `start_from` names.

A config with everything that it names loaded and checked, so that it can run on another machine.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from aggravation_env import (
    InputError,
    LoadedPlayer,
    OpponentPool,
    Rules,
    ValueNetwork,
    load_player,
    make_player,
    player_names,
)
from aggravation_env.formats.checkpoint import (
    POOLED,
    PROBE,
    V1,
    V2,
    VALUE,
    Checkpoint,
    champion_checkpoint,
    layer_tensors,
    load_checkpoint,
)
from aggravation_env.formats.model import REWARDS_ONLY
from aggravation_env.formats.runs import checkpoint_in, warn_if_hidden
from aggravation_env.formats.tensor_file import Tensors
from aggravation_env.util.files import user_path
from aggravation_env.util.imports import require_named

from ..config.schema import WIDTHS, Config
from ..config.sections import SELF, Opponent, as_text, player_key
from ..identity import champion_was_v1, digest_of, repeatable_moves
from ..seeds import Purpose, derive_seed
from .networks.blueprint import Blueprint, users_function, with_weights
from .networks.shipped import regrouped

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Players:
    training: list[LoadedPlayer | None]  # None for the pool of earlier weights
    validation: LoadedPlayer
    report: list[LoadedPlayer]
    perfect: LoadedPlayer | None  # if the run loads it anyway, or needs it for regret
    folder: str  # the working folder in which the run began
    digests: dict[str, str]  # of those that could change, by name

    @classmethod
    def load(cls, config: Config, before: dict[str, Any] | None = None) -> Players:
        """`before` is what `stored` gave when the run was last saved."""
        folder = before["folder"] if before else os.getcwd()
        evaluation, digests, loaded = config.evaluation, dict[str, str](), dict[object, LoadedPlayer]()

        def load(opponent: Opponent) -> LoadedPlayer:
            # An option need only be stated once for a player.
            twins = [other for other in config.opponents if player_key(other.player) == player_key(opponent.player)]
            opponent = next((other for other in [opponent, *twins] if other.options()), opponent)
            key = (player_key(opponent.player), *opponent.options().items())
            if key not in loaded:
                name = as_text(opponent.player)
                name += f" {len(loaded)}" if name in digests else ""
                known = before["digests"].get(name) if before else None
                loaded[key], digests[name] = in_first_folder(folder, lambda: _unchanged(opponent, config, known))
            return loaded[key]

        if config.plays_itself:
            warn_if_hidden(SELF, "the learner's own earlier versions")
        for opponent in config.training_opponents if config.format > 1 else ():
            _require_own_options(opponent, config)
        training = [None if opponent.is_self else load(opponent) for opponent in config.training_opponents]
        validation, report = load(evaluation.opponent), [load(opponent) for opponent in evaluation.report]
        perfect = load(Opponent(player="perfect")) if evaluation.regret else loaded.get(("perfect",))
        return cls(training, validation, report, perfect, folder, digests)

    def stored(self) -> dict[str, Any]:
        return {"folder": self.folder, "digests": self.digests}


def in_first_folder(folder: str, load: Callable[[], T]) -> T:
    """A relative path or a module means what it did where the run began; failing that, what it does here."""
    if folder == os.getcwd() or not os.path.isdir(folder):
        return load()
    try:
        with contextlib.chdir(folder):
            return load()
    except InputError as first:
        with contextlib.suppress(InputError):
            return load()
        raise first


def _unchanged(opponent: Opponent, config: Config, known: str | None) -> tuple[LoadedPlayer, str]:
    for given in (opponent.player, opponent.network, opponent.vec_normalize):
        require_named(given if isinstance(given, str) else "", "Repeat the call of train() with resume=.")
    options = {name: getattr(opponent, name) for name in opponent.options()}
    player = load_player(_as_begun(opponent.player, config), config.rules, **options)
    digest = _digest(opponent, player)
    if known not in (None, digest):
        raise InputError(
            f"The opponent {as_text(opponent.player)} is not the one that the run began with: it has been replaced "
            "or changed. Put the earlier one back, or begin a new run from this one's weights with start_from."
        )
    return player, digest


def _require_own_options(opponent: Opponent, config: Config) -> None:
    """No setting under [evaluation] may change the weights, so training takes no option from there."""
    twins = (other for other in config.opponents if player_key(other.player) == player_key(opponent.player))
    if not opponent.options() and (options := next(filter(None, map(Opponent.options, twins)), None)):
        raise InputError(
            f"The opponent {as_text(opponent.player)} has its {' and '.join(options)} only under [evaluation]. Give "
            f"that under {config.algorithm_class.name}.opponents, from where the evaluation takes it too."
        )


def _as_begun(player: Any, config: Config) -> Any:
    """A run in format 1 keeps the champion that it began with."""
    if config.format == 1 and isinstance(player, OpponentPool):
        return OpponentPool([_as_begun(member, config) for member in player.players], player.weights)
    if config.format == 1 and isinstance(player, str) and champion_was_v1(name := player.strip().lower(), config.rules):
        return name.replace("champion", V1)
    return player


def _digest(opponent: Opponent, player: LoadedPlayer) -> str:
    """A model is known by its files. Code, and an .onnx, may load files that we cannot see, so their moves count."""
    is_text, suffix = isinstance(opponent.player, str), player.source.suffix.lower() if player.source else ""
    moves = repeatable_moves(player) if not is_text or suffix in (".py", ".onnx") else None
    if moves and suffix != ".onnx":
        return digest_of(moves)
    files = [member.source for member in player.members if member.source] if is_text else []
    if isinstance(statistics := opponent.vec_normalize, str | os.PathLike) and statistics != REWARDS_ONLY:
        files.append(user_path(statistics))
    known = b"".join(file.read_bytes() for file in files) + (moves or b"")
    return digest_of(known) if known else ""


_CHAMPIONS = ("champion", V1, V2)


def start_weights(config: Config, blueprint: Blueprint) -> Tensors:
    """The rules do not matter, as long as the shapes fit."""
    path, given = user_path(config.start_from), f"start_from = {config.start_from!r}"
    if os.path.exists(path):
        start = load_checkpoint(checkpoint_in(path)).weights_only()
    elif config.start_from.strip().lower() in _CHAMPIONS:
        start = _champion(config.start_from.strip().lower(), blueprint)
    else:
        raise InputError(
            f'{given} is not a checkpoint, a run folder or "champion". Train that run first, or name another '
            "with --set start_from=PATH."
        )
    weights = {name: tensor for name, tensor in start.tensors.items() if name != PROBE}
    if start.network["name"] == blueprint.name == POOLED:
        weights = regrouped(weights, blueprint.rule_sets)
    try:
        if (start.kind, start.observation) != (blueprint.kind, blueprint.observation):
            raise InputError(f'this run trains a {blueprint.kind} network on "{blueprint.observation}"')
        with_weights(blueprint, weights)
    except InputError as error:
        raise InputError(
            f"{given} does not fit this run: {error}. It was trained for {start.rules!r} with {_made_with(start)}"
            + (f", and this run is for {config.rules!r}." if start.rules != config.rules else ".")
            + " Use the same settings here, or other weights."
        ) from None
    return weights


def _champion(name: str, blueprint: Blueprint) -> Checkpoint:
    """Without a version, the one whose network can fit. The weights of v1 for a table fit any rules on its board."""
    rules = blueprint.rules
    table = rules if V1 in player_names(rules) else Rules(players=rules.players, teams=rules.teams)
    if name == V2 or (name != V1 and (blueprint.name == POOLED or V1 not in player_names(table))):
        return champion_checkpoint(V2)
    champion = make_player(V1, table)
    assert isinstance(champion, ValueNetwork)
    tensors = layer_tensors(VALUE, champion.network.layers)
    config = {"algorithm": "td", "td": {"hidden": list(champion.network.widths[1:-1])}}
    return Checkpoint(VALUE, table, "values", {"name": "mlp"}, tensors, 0, config)


def _made_with(start: Checkpoint) -> str:
    algorithm = str(start.config.get("algorithm"))
    section = start.config.get(algorithm)
    widths = [
        f"{algorithm}.{key} = {section[key]}" for key in sorted(WIDTHS) if isinstance(section, dict) and key in section
    ]
    texts = {"algorithm": algorithm, "observation": start.observation, "network": start.network["name"]}
    return ", ".join([*(f"{key} = {text!r}" for key, text in texts.items()), *widths])


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    players: Players
    blueprint: Blueprint
    first_weights: Tensors | None  # from `start_from`, or those of the run that is resumed

    @classmethod
    def load(cls, config: Config, latest: Checkpoint | None = None, on_ray: bool = False) -> Job:
        """`latest` is the checkpoint that the run goes on from. For a run `on_ray`, this machine needs no GPU."""
        if not (on_ray and gpus_on_ray(config.device)):
            require_device(config.device)
        before = latest.resume.get("players") if latest and latest.resume else None
        weights = latest.weights_only().tensors if latest else None
        blueprint = in_first_folder(cls.first_folder(latest) or os.getcwd(), lambda: _blueprint(config, weights))
        if config.start_from and not latest:
            weights = start_weights(config, blueprint)
        return cls(config, Players.load(config, before), blueprint, weights)

    @staticmethod
    def first_folder(latest: Checkpoint | None) -> str | None:
        """The working folder in which a run began. Format 1 does not say."""
        return latest.resume.get("players", {}).get("folder") if latest and latest.resume else None

    def player(
        self, checkpoint: Checkpoint, name: str, sample: bool = False, rules: Rules | None = None
    ) -> LoadedPlayer:
        """One of this run's checkpoints as a player."""
        return load_player(checkpoint, rules, name=name, sample=sample, network=self.blueprint.make)

    def module(self, checkpoint: Checkpoint) -> torch.nn.Module:
        return with_weights(self.blueprint, checkpoint.tensors)


def require_device(name: str) -> None:
    try:
        torch.zeros(1, device=name).cpu()
    except Exception as error:  # torch raises a different kind for each missing backend
        raise InputError(f'device = "{name}" is not available here ({str(error)[:200]}). Use "cpu".') from None


def gpus_on_ray(name: str) -> int:
    """How many GPUs a run on this device must ask Ray for."""
    kind, _, index = name.partition(":")
    if kind not in ("cuda", "xpu"):
        return 0
    if index not in ("", "0"):
        raise InputError(f'Ray chooses a GPU for each run, so device cannot be "{name}". Use "{kind}".')
    return 1


def _blueprint(config: Config, resumed: Tensors | None) -> Blueprint:
    fixed = config.algorithm_class.learns, config.rules, config.observation
    seed, varied = derive_seed(config.seed, Purpose.NETWORK), config.varied_rules
    if not config.has_users_network:
        hidden, value_hidden = config.learning.hidden, getattr(config.learning, "value_hidden", ())
        return Blueprint(*fixed, config.network, seed, None, tuple(hidden), tuple(value_hidden), varied_rules=varied)
    if isinstance(config.network, str):
        require_named(config.network, "Give it again: train(..., network=...), or --set network=MODULE:NAME.")
    name, make = users_function(config.network)
    blueprint = Blueprint(*fixed, name, seed, make, varied_rules=varied).checked()
    try:
        if resumed:
            with_weights(blueprint, resumed)
    except InputError as error:
        raise InputError(f"This is not the network that the run began with: {error}. Give that one.") from None
    return blueprint
