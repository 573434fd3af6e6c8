"""A `Job`: a config with its players, network and first weights loaded and checked, ready to run on any machine."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import torch

from aggravation_env import (
    InputError,
    LoadedPlayer,
    OpponentPool,
    PlayerError,
    Rules,
    ValueNetwork,
    load_player,
    make_player,
    player_names,
)
from aggravation_env.formats.checkpoint import (
    LAYERS,
    MODULE,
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
from aggravation_env.util.imports import import_name, is_import_path, require_named

from ..config.opponents import LEARNER, SELF, Opponent, Table
from ..config.schema import WIDTHS, Config
from ..config.seats import signature
from ..config.sections import as_text, word
from ..identity import champion_was_v1, digest_of, repeatable_moves, without_depth
from ..seeds import Purpose, derive_seed
from ..text import by_side, seats_label
from .algorithm import Algorithm
from .hooks import check_observation, load_observation, load_reward
from .networks.blueprint import Blueprint, users_function
from .networks.shipped import as_log_odds, regrouped
from .resuming import Origin


class Rivals(NamedTuple):
    """The other seats of an evaluation, in turn order. None is one that the judged checkpoint takes too."""

    rules: Rules
    seats: list[LoadedPlayer | None]

    @property
    def name(self) -> str:
        return seats_label([seat.name if seat else LEARNER for seat in self.seats], LEARNER, self.rules.teams)

    def beside(self, player: Any) -> list[Any]:
        """The opponents for `evaluate`: one for each other team where that says all, so that it plays the same dice."""
        return by_side([seat or player for seat in self.seats], player, self.rules.sides)


class Job:
    @classmethod
    def load(
        cls, config: Config, latest: Checkpoint | None = None, origin: Origin | None = None, on_ray: bool = False
    ) -> Job:
        """It writes no file. `latest` is the checkpoint that the run goes on from, and `origin` is for a new run
        of a resumed sweep. For a run `on_ray`, this machine needs no GPU.
        """
        _require_methods(config.algorithm_class)
        config.seats.check()
        if not (on_ray and gpus_on_ray(config.device)):
            require_device(config.device)
        return cls(config, latest, Origin.of(latest) or origin or Origin(os.getcwd()))

    def __init__(self, config: Config, latest: Checkpoint | None, origin: Origin) -> None:
        self.config, self.origin = config, origin
        self.first_weights = latest.weights_only().tensors if latest else None
        self.blueprint = self._load_network(latest)
        if config.start_from and not latest:
            self.first_weights = self._start_weights()

        if config.plays_itself:
            warn_if_hidden(SELF, "the learner's own earlier versions")
        if getattr(config.learning, "shares_seats", False):
            warn_if_hidden(LEARNER, "the learner itself")
        before = (latest.resume or {}).get("players", {}) if latest else {}
        self.settings, self._reward = load_reward(config, origin, before.get("reward"))
        self._digests_before = before.get("digests", {})
        self._digests, self._loaded = dict[str, str](), dict[object, LoadedPlayer]()
        # For each seat to the learner's left, its players with their weights. SELF and LEARNER stay words.
        self.seats = [
            [(self._load(one, trains=True) if one.is_fixed else word(one.player), one.weight) for one in pool]
            for pool in config.seats.in_training
        ]
        self.judge = self._rivals(config.seats.in_validation)
        self.report = list(map(self._rivals, config.seats.in_report))
        # The exact values measure regret and, wherever the run has them anyway, luck.
        regret = config.evaluation.regret
        self.perfect = self._load(Opponent(player="perfect")) if regret else self._loaded.get(("perfect",))

    def player(
        self, checkpoint: Checkpoint, name: str, sample: bool = False, rules: Rules | None = None
    ) -> LoadedPlayer:
        """One of this run's checkpoints as a player."""
        algorithm = self.config.algorithm_class if self.blueprint.played_by else None
        code = {"network": self.blueprint.make, "algorithm": algorithm, "observation": self.users_observation}
        return load_player(checkpoint, rules, name=name, sample=sample, **code)

    @property
    def users_observation(self) -> Any:
        """The run's `Observation`, or None for a built-in one, which a checkpoint names by itself."""
        return self.blueprint.observation if self.config.has_users_observation else None

    def stored_players(self) -> dict[str, Any]:
        """What a resumed run needs to find its opponents, and to know that they and its reward are the same."""
        reward = {"reward": self._reward} if self._reward else {}
        return {"folder": self.origin.folder, "digests": self._digests, **reward}

    def _rivals(self, seats: list[Table]) -> Rivals:
        loaded: dict[object, LoadedPlayer | None] = {}
        for pool in seats:
            if any(one.is_learner for one in pool) and len(pool) > 1:
                raise InputError(f'In an evaluation, "{LEARNER}" takes a seat of its own, and is in no pool.')
            if (key := _pool_key(pool)) not in loaded:
                players = [None if one.is_learner else self._load(one) for one in pool]
                drawn = OpponentPool(players, [one.weight for one in pool])
                loaded[key] = load_player(drawn, self.config.rules) if len(pool) > 1 else players[0]
        return Rivals(self.config.rules, [loaded[_pool_key(pool)] for pool in seats])

    def _load(self, opponent: Opponent, trains: bool = False) -> LoadedPlayer:
        """Each player is loaded once, and its options need only be stated once."""
        config, name = self.config, as_text(opponent.player)
        twins = [other for other in [opponent, *config.opponents] if other.key == opponent.key and other.options]
        if trains and twins and not opponent.options and config.format > 1:  # [evaluation] may not change the weights
            raise InputError(
                f"The opponent {name} has its {' and '.join(twins[0].options)} only under [evaluation]. Give "
                f"that under {config.algorithm_class.name}.opponents, from where the evaluation takes it too."
            )
        opponent = twins[0] if twins else opponent
        key = (opponent.key, *opponent.stored_options().items())
        if key not in self._loaded:
            label = f"{name} {len(self._loaded)}" if name in self._digests else name
            before = self._digests_before.get(label)
            try:
                self._loaded[key], self._digests[label] = self._player_and_digest(opponent, had_files=bool(before))
            except (InputError, PlayerError) as error:
                if not isinstance(opponent.player, str):
                    raise InputError(str(error)) from error
                where = f"The opponent {name} was looked for from {self.origin.folder}."
                raise InputError(f"{error}\n{where} {self._how_to_tell(name)}") from error
            if before not in (None, self._digests[label]):
                raise InputError(
                    f"The opponent {name} is not the one that the run began with: it has been replaced or changed, or "
                    "is played in another way. Put the earlier one back, or begin a new run from this one's weights "
                    f"with start_from. {self._how_to_tell(name)}"
                )
        return self._loaded[key]

    def _how_to_tell(self, name: str) -> str:
        keys = (key for key, ones in self.config.opponents_by_key.items() if name in [as_text(o.player) for o in ones])
        key, entry = next(keys, "evaluation.opponent"), f'{{ player = "{name}", method = "METHOD" }}'
        example = {
            "evaluation.opponent": f"'{key}={entry}'",
            "evaluation.report": f"'{key}=[{entry}]', with the list's other entries in their places",
        }.get(key, f"'{key}.{name}.method=METHOD'")
        return f"Each option of a player is a setting, as in --set {example}. So are its observation and code."

    def _player_and_digest(self, opponent: Opponent, had_files: bool) -> tuple[LoadedPlayer, str]:
        for text in (opponent.player, *opponent.options.values()):
            require_named(text if isinstance(text, str) else "", "Repeat the call of train() with resume=.")
        given, options = _as_begun(opponent.player, self.config), opponent.options
        is_built_in = isinstance(given, str) and without_depth(word(given)) in player_names()
        if is_built_in and had_files:  # in release 0.1.0, a folder called "race" or "champion-v2" hid that player
            given, options["name"] = self.origin.path(os.path.join(os.curdir, given)), given
        elif not is_built_in and (path := self.origin.path(given)) is not given:
            given, options["name"] = path, given
        if opponent.vec_normalize is not None:
            options["vec_normalize"] = self.origin.path(opponent.vec_normalize)
        for code in (opponent.network, opponent.observation, opponent.algorithm):
            if isinstance(code, str) and is_import_path(code):
                with self.origin.importing(code):
                    import_name(code)
        with self.origin.importing(given):
            player = load_player(given, self.config.rules, **options)
            return player, _digest(player, isinstance(given, str), options.get("vec_normalize"))

    def _load_network(self, latest: Checkpoint | None) -> Blueprint:
        config = self.config
        algorithm, seed = config.algorithm_class, derive_seed(config.seed, Purpose.NETWORK)
        fixed = algorithm.learns, config.rules, load_observation(config, self.origin)
        more: dict[str, Any] = {
            "varied_rules": config.varied_rules,
            "is_reply": algorithm.learns == VALUE and not config.seats.are_all_learners,
            "is_coalition": config.seats.is_coalition,
            "played_by": algorithm.name if algorithm.player_of else None,
        }
        check_observation(Blueprint(*fixed, "", seed), latest)  # first, or a user's network would get the blame
        if not config.has_users_network:
            widths = tuple(config.learning.hidden), tuple(getattr(config.learning, "value_hidden", ()))
            return Blueprint(*fixed, config.network, seed, None, *widths, **more)
        if isinstance(config.network, str):
            require_named(config.network, "Give it again: train(..., network=...), or --set network=MODULE:NAME.")
        with self.origin.importing(config.network):
            name, make = users_function(config.network)
        blueprint = Blueprint(*fixed, name, seed, make, **more).checked()
        try:
            if self.first_weights:
                blueprint.with_weights(self.first_weights)
        except InputError as error:
            raise InputError(f"This is not the network that the run began with: {error}. Give that one.") from None
        return blueprint

    def _start_weights(self) -> Tensors:
        """Those that `start_from` names. Their rules do not matter, as long as the shapes fit."""
        config, blueprint = self.config, self.blueprint
        path, given = user_path(self.origin.path(config.start_from)), f"start_from = {config.start_from!r}"
        if os.path.exists(path):
            start = load_checkpoint(checkpoint_in(path)).weights_only()
        elif word(config.start_from) in ("champion", V1, V2):
            start = _champion(word(config.start_from), blueprint)
        else:
            raise InputError(
                f'{given} is not a checkpoint, a run folder or "champion". Train that run first, or name another '
                "with --set start_from=PATH."
            )
        weights = {name: tensor for name, tensor in start.tensors.items() if not name.startswith(PROBE)}
        if start.network["name"] == blueprint.name == POOLED:
            weights = regrouped(weights, blueprint.rule_sets)
        try:
            if (start.kind, start.observation) != (blueprint.kind, str(blueprint.observation)):
                raise InputError(f'this run trains a {blueprint.kind} network on "{blueprint.observation}"')
            if blueprint.is_reply and not start.is_reply and start.network["form"] == blueprint.form != MODULE:
                weights = as_log_odds(start, weights, blueprint.weights_of(blueprint.build()), config.rules)
            blueprint.with_weights(weights)
        except InputError as error:
            raise InputError(
                f"{given} does not fit this run: {error}. It was trained for {start.rules!r} with {_made_with(start)}"
                + (f", and this run is for {config.rules!r}." if start.rules != config.rules else ".")
                + " Use the same settings here, or other weights."
            ) from None
        return weights


def _pool_key(pool: Table) -> object:
    return signature(pool), str([one.stored_options() for one in pool])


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


def _require_methods(algorithm: type) -> None:
    if not issubclass(algorithm, Algorithm):
        raise InputError(f"The algorithm {as_text(algorithm)} is not a subclass of aggravation_agents.Algorithm.")
    if missing := sorted(algorithm.__abstractmethods__):
        raise InputError(f"The algorithm {as_text(algorithm)} lacks {', '.join(missing)}. See help(Algorithm).")


def _as_begun(player: Any, config: Config) -> Any:
    """A run in format 1 keeps the champion that it began with."""
    if config.format == 1 and isinstance(player, OpponentPool):
        return OpponentPool([_as_begun(member, config) for member in player.players], player.weights)
    if config.format == 1 and isinstance(player, str) and champion_was_v1(word(player), config.rules):
        return word(player).replace("champion", V1)
    return player


def _digest(player: LoadedPlayer, is_named: bool, statistics: Any) -> str:
    """A model is known by its files. Code, and an .onnx, may load files that we cannot see, so their moves count."""
    suffix = player.source.suffix.lower() if player.source else ""
    moves = repeatable_moves(player) if not is_named or suffix in (".py", ".onnx") else None
    if moves and suffix != ".onnx":
        return digest_of(moves)
    files = [member.source for member in player.members if member.source] if is_named else []
    if isinstance(statistics, str) and statistics != REWARDS_ONLY:
        files.append(user_path(statistics))
    known = b"".join(file.read_bytes() for file in files) + (moves or b"")
    return digest_of(known) if known else ""


def _champion(name: str, blueprint: Blueprint) -> Checkpoint:
    """Plain "champion" is the version whose network can fit. Champion-v1's weights fit any rules at their table."""
    rules = blueprint.rules
    table = rules if V1 in player_names(rules) else Rules(players=rules.players, teams=rules.teams)
    if name == V2 or (name != V1 and (blueprint.name == POOLED or V1 not in player_names(table))):
        return champion_checkpoint(V2)
    champion = make_player(V1, table)
    assert isinstance(champion, ValueNetwork)
    tensors = layer_tensors(VALUE, champion.network.layers)
    config = {"algorithm": "td", "td": {"hidden": list(champion.network.widths[1:-1])}}
    return Checkpoint(VALUE, table, "values", {"name": "mlp", "form": LAYERS}, tensors, 0, config)


def _made_with(start: Checkpoint) -> str:
    """The settings that fix the shapes of a checkpoint's weights."""
    algorithm = str(start.config.get("algorithm"))
    found = {"algorithm": algorithm, "observation": start.observation, "network": start.network["name"]}
    if isinstance(section := start.config.get(algorithm), dict):
        found |= {f"{algorithm}.{key}": section[key] for key in sorted(WIDTHS & section.keys())}
    return ", ".join(f"{key} = {value!r}" for key, value in found.items())
