"""From whatever stands for a player (a name, a path, `module:name` or an object) to the player."""

from __future__ import annotations

import copy
import dataclasses
import os
import pkgutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.dice import keys_for
from ..formats.checkpoint import (
    IS_COALITION,
    MODULE,
    MOVE_SCORER,
    OWN_OBSERVATION,
    PLAYED_BY,
    POLICY,
    POOLED,
    Chances,
    Checkpoint,
    load_checkpoint,
    rules_in,
)
from ..formats.fingerprints import fingerprint, same_fingerprint
from ..formats.model import FORWARD, METHODS, LoadOptions, Model, foreign_kind, split_depth
from ..formats.runs import LATEST, checkpoint_in, runs_of_sweep, unfinished_run, warn_if_hidden
from ..observations import OBSERVATION_NAMES, Observation, checked_observation
from ..rules import Rules, require_rules, rules_or_default
from ..states import States
from ..util.checks import InputError, flag, known_keys, listed, nearest, one_of, shown, whole_number
from ..util.files import user_path
from ..util.imports import import_name, import_object, is_import_path, require_extra
from .base import LoadedPlayer, PlayerForAnyRules
from .built_in import NAMED
from .coalition import Coalition, LoadedCoalition
from .networks import MoveScorer, Network, PolicyPlayer, PooledNetwork, ValueNetwork
from .pools import LoadedPool, LoadedSweep, OpponentPool
from .user_code import function_player, methods_of, model_player, object_player
from .values import ValuePlayer

# What needs torch or ONNX is in the agents' package, and is imported only for a player of that kind.
_LOADERS = {
    "zip": "aggravation_agents.models.sb3:load_zip",
    "onnx": "aggravation_agents.models.onnx_file:load_onnx",
    "rules of onnx": "aggravation_agents.models.onnx_file:rules_of",
    "sb3 model": "aggravation_agents.models.sb3:live_model",
    "rules of sb3 model": "aggravation_agents.models.sb3:rules_of",
    "torch module": "aggravation_agents.models.torch_module:module_model",
    "checkpoint's module": "aggravation_agents.training.networks.blueprint:load_module",
    "algorithm's player": "aggravation_agents.training.networks.own_player:load_own_player",
}
_SB3_MODEL, _TORCH_MODULE = "stable_baselines3.common.base_class:BaseAlgorithm", "torch.nn:Module"
MAX_BATCH_SIZE = 1 << 16
_USES = {
    "sample": "policy networks, and functions and models that return logits, when they are loaded",
    "observation": "functions, other libraries' models and checkpoints of your own observation, when they are loaded",
    "trust_pickle": ".zip models",
    "network": "checkpoints of a network of your own",
    "algorithm": "checkpoints of an algorithm that supplies its own player",
    "vec_normalize": "Stable-Baselines3 models that were trained under VecNormalize",
    "method": "objects of your own that have that method, with one argument",
    "output": ".onnx files from other programs that have such an output",
    "batch_size": "functions, other libraries' models, and objects of your own that take States, when they are loaded",
}


def load_player(
    player: Any,
    rules: Rules | None = None,
    *,
    seed: int | None = None,
    sample: bool = False,
    depth: int | None = None,
    observation: Any = None,
    trust_pickle: bool = False,
    name: str | None = None,
    network: Any = None,
    vec_normalize: Any = None,
    method: str | None = None,
    output: str | int | None = None,
    algorithm: Any = None,
    batch_size: int | None = None,
) -> LoadedPlayer:
    """Turn anything that can play into a player. Every function that takes a player takes all of these.

    - A built-in name from `player_names()`, such as "expert" or "champion@2".
    - A path: a run folder, a checkpoint, an `.onnx` file, or a Stable-Baselines3 `.zip`. A sweep folder is a pool of
      its runs, which `evaluate` takes as seeds.
    - "module:name" of an object, a class or a function of the kinds below.
    - A function of NumPy observations [n, size] and, if it takes a second argument, boolean masks [n, actions]. It
      returns integer actions [n], or logits or Q-values [n, actions], alone or first in a tuple. Scores are masked
      for it.
    - A `torch.nn.Module` whose `forward` does the same with tensors. It plays in evaluation mode, and is
      left in the mode in which it was found.
    - A Stable-Baselines3 model, but not its bare policy.
    - A `text.TextPlayer`, an `OpponentPool`, a `Coalition`, or a player that is already loaded.
    - An object with any of the following methods. It moves by the first of them that it has.
        - `act(states)` returns actions [n].
        - `choose(game)` returns a `Move`.
        - `action_values(states)` returns [n, actions]; the legal action with the highest is played.
        - `values(states)` returns each side's chance of winning [n, sides], from 0 to 1, before the roll. This
          makes it a `ValuePlayer`, which can search, adjust for luck, give hints and judge replays. With a `depth`,
          it moves by that search, whatever other methods it has.

    Your code is called from one thread, unless your object has the attribute `thread_safe = True`.

    Args:
        player: Any of the above.
        rules: The rules. By default those of `rules_for`: the player's own, or else the default game for four.
        seed: Fixes a player's random choices when you call `act` or `choose` yourself. In environments and
            matches they come from each game's seed.
        sample: A policy samples its moves, and does not play the best: by the softmax of its legal logits, or by its
            outputs themselves if they are probabilities.
        depth: A value player searches this many rolls ahead, from 0 to 4. The same as "@N" after a name or path.
        observation: What a function or a model is shown. By default it is read from a file's input size or a
            module's first layer. A function gets "moves", and so does a module with masks whose first layer
            takes neither an observation nor indices. A module that runs on both its first layer's observation and
            "moves" needs to be told. A checkpoint that was trained on an `Observation` of your own needs that here,
            or its "module:name". Of a list of several, it takes the one of its name.
        trust_pickle: A `.zip` may be unpickled if it cannot be read otherwise. That can run any code.
        name: What results call the player.
        network: For a checkpoint of your own network: the function that `train` was given, or its "module:name".
            A checkpoint never imports it by itself. Of a list of several, the one that it was trained with is taken.
        vec_normalize: For a Stable-Baselines3 model that was trained under `VecNormalize`: the path that
            `VecNormalize.save` wrote, which is read without unpickling; the `VecNormalize` itself; or "rewards-only"
            if the observations were not normalized. For several such models, a list in their order.
        method: The only method of an object to use: one of the four above, or "forward" to call the object itself.
            A torch module that has one of the four beside its `forward` is refused without it.
        output: The name or the number of the output of an ONNX graph that has its scores. By default the first.
        algorithm: For a checkpoint of an `Algorithm` that supplies its own player: that class, or its "module:Class".
            A checkpoint never imports it by itself. Of a list of several, it takes the one of its name.
        batch_size: A function, a model, or a method that takes `States` always gets this many rows, as code under
            `jax.jit` wants. A short batch is filled up with repeats, whose answers are dropped.

    Returns:
        A `LoadedPlayer`; a `ValuePlayer` if it values positions. A loaded player that is passed in is not changed.

    Raises:
        InputError: The player is unknown or does not fit the rules, or an option cannot apply to it.
    """
    given = sample, observation, trust_pickle, network, vec_normalize, method, output
    options = _checked_options(LoadOptions(*given, None, algorithm, batch_size))
    loaded = Resolver(rules_for([player]) if rules is None else rules, options).load(player, depth)
    _require_applied(options, [loaded])
    return _adjusted(loaded, seed, name)


def load_players(
    players: Sequence[Any],
    rules: Rules | None = None,
    *,
    seed: int | None = None,
    sample: bool = False,
    observation: Any = None,
    trust_pickle: bool = False,
    network: Any = None,
    vec_normalize: Any = None,
    method: str | None = None,
    output: str | int | None = None,
    algorithm: Any = None,
    batch_size: int | None = None,
    default_observation: str | Observation | None = None,
) -> list[LoadedPlayer]:
    """As `load_player` for several. Each option goes to the players that it can apply to.

    Args:
        players: A list of anything that `load_player` takes.
        rules: The rules; by default those of `rules_for(players)`.
        seed: Player `i` takes `seed + i`.
        sample: As in `load_player`.
        observation: As in `load_player`.
        trust_pickle: As in `load_player`.
        network: As in `load_player`.
        vec_normalize: As in `load_player`.
        method: As in `load_player`.
        output: As in `load_player`.
        algorithm: As in `load_player`.
        batch_size: As in `load_player`.
        default_observation: What is shown, in place of "moves", to functions and models whose own inputs do not tell.
            Unlike `observation`, it need not apply to any of the players.

    Raises:
        InputError: As in `load_player`; for an option, only if it applies to none of the players.
    """
    if not isinstance(players, list | tuple):
        raise InputError(f"players must be a list of players, not {shown(players)}.")
    given = sample, observation, trust_pickle, network, vec_normalize, method, output
    options = _checked_options(LoadOptions(*given, default_observation, algorithm, batch_size))
    resolver = Resolver(rules_for(players) if rules is None else rules, options)
    loaded = [resolver.load(player) for player in players]
    _require_applied(options, loaded)
    first = None if seed is None else whole_number("seed", seed, 0)
    return [_adjusted(player, None if first is None else first + index) for index, player in enumerate(loaded)]


def make_player(
    name: str, rules: Rules | None = None, seed: int | None = None, *, depth: int | None = None
) -> LoadedPlayer:
    """A built-in player. It is `load_player` for names alone, and so never reads a user's file or module.

    Args:
        name: One of `player_names()`. "champion@2" searches two rolls ahead.
        rules: The rules; by default four players.
        seed: Fixes its random choices when you call `act` or `choose` yourself.
        depth: How many rolls a value player searches ahead, from 0 to 4.

    Raises:
        InputError: The name is unknown, or that player cannot play the rules or cannot search.
    """
    stem, named_depth = split_depth(name) if isinstance(name, str) else (name, None)
    player = NAMED[one_of("player", stem, NAMED)].make(rules_or_default(rules))
    return _adjusted(_searching(player, named_depth, depth), seed)


def rules_for(players: Iterable[Any], /, **options: Any) -> Rules:
    """The rules of the first of `players` that has its own, or else the default ones.

    Args:
        players: Anything that `load_player` takes. Checkpoints, our exported models and loaded players have their
            own, and so has a Stable-Baselines3 model that still has its environment.
        **options: Options of `Rules` to change in the result.

    Raises:
        InputError: A file is damaged, or a model's environment no longer tells its rules and no option is given.
    """
    own = (_own_rules(player, may_default=bool(options)) for player in players)
    return (next(filter(None, own), None) or Rules()).replace(**options)


def fill_seats(opponents: Any, rules: Rules, *, partner: Any = None) -> tuple[LoadedPlayer, ...]:
    """The players of the seats to someone's left, in turn order, as environments and matches seat them.

    Args:
        opponents: One player for all other seats, or a list with one for each. Each is anything that
            `load_player` takes, and one that is named twice is loaded once.
        rules: The rules.
        partner: Who takes the other seats of that someone's own team. With it, `opponents` fills the other
            teams, and may also be a list with one player for each. A list with one for each seat overrides it.

    Returns:
        `rules.players - 1` players.

    Raises:
        InputError: A player cannot be loaded, or the list has the wrong length.
    """
    resolver = Resolver(rules, load_once=True)
    by_side = partner is not None and rules.teams is not None
    if not isinstance(opponents, list | tuple):
        opponents = [opponents] * ((rules.sides if by_side else rules.players) - 1)
    if by_side and len(opponents) == rules.sides - 1:
        opponents = ([partner, *opponents] * (rules.players // rules.sides))[1:]
    if len(opponents) != rules.players - 1:
        teams = f", a list of {rules.sides - 1} (one for each other team)," if by_side else ""
        raise InputError(
            f"{len(opponents)} opponents do not fill the {rules.players - 1} other seats of {rules!r}. Give a single "
            f"player for all{teams} or a list with one for each seat."
        )
    return tuple(resolver.load(opponent) for opponent in opponents)


class Resolver:
    """Loads players for one set of rules. With `load_once`, one that is given twice is the same player."""

    def __init__(self, rules: Rules, options: LoadOptions | None = None, *, load_once: bool = False) -> None:
        self._rules, self._options = require_rules(rules), options or LoadOptions()
        self._load_once, self._loaded = load_once, dict[object, LoadedPlayer]()

    def load(self, player: Any, depth: int | None = None) -> LoadedPlayer:
        is_text = isinstance(player, str | os.PathLike)
        key = player if is_text else id(player)
        if not self._load_once or key not in self._loaded:
            given = _Text.read(player) if is_text else None
            loaded = self._from_text(given) if given else self._from_object(player)
            self._loaded[key] = _searching(loaded, given.depth if given else None, depth)
        return self._loaded[key]

    def _from_text(self, given: _Text) -> LoadedPlayer:
        if given.built_in:
            warn_if_hidden(given.text, "the built-in player")
            return NAMED[given.built_in].make(self._rules)
        if given.path:
            return self._from_path(given.path, given.text)
        if not is_import_path(given.text):
            raise InputError(
                f"Unknown player {given.text[:200]!r}: not a name, a run folder, a checkpoint, a .zip, an .onnx or "
                f"module:name. {nearest(given.text, NAMED)}"
            )
        player = copy.copy(self._from_object(import_object(given.text), given.text))
        file = getattr(sys.modules[given.text.partition(":")[0]], "__file__", None)
        player.source = Path(file) if file else None
        return player

    def _from_path(self, path: Path, name: str) -> LoadedPlayer:
        if runs := _seeds_in(path):
            return LoadedSweep([self._from_path(run, str(run)) for run in runs], name, path)
        if kind := foreign_kind(path):
            player = self._from_object(_loader(kind)(path, self._rules, self._options), name)
        else:
            path = checkpoint_in(path)
            player = self._from_checkpoint(checkpoint := load_checkpoint(path), name)
            if unfinished := unfinished_run(path, checkpoint):
                player.unfinished, player.notes = unfinished, (*player.notes, unfinished.note)
                if checkpoint.steps < unfinished.steps:
                    player.notes += (
                        f"It plays its best checkpoint so far, of step {checkpoint.steps:,}, and not {LATEST}.",
                    )
        player.source = path
        return player

    def _from_object(self, player: Any, name: str | None = None) -> LoadedPlayer:
        if isinstance(player, LoadedPlayer):
            player._require_rules(self._rules)
            return player
        if isinstance(player, PlayerForAnyRules):
            return player._loaded(self._rules, name)
        if pool := _as_pool(player):
            return LoadedPool([self.load(member) for member in pool.players], pool.weights, self._rules)
        if coalition := _as_coalition(player):
            loaded = self.load(coalition.player)
            return loaded if loaded.is_coalition else LoadedCoalition(loaded, f"coalition({loaded.name})")
        if isinstance(player, Checkpoint):
            return self._from_checkpoint(player, name or "checkpoint")
        if isinstance(player, Model):
            return model_player(player, name or "model", self._rules, self._options)
        if player is None:
            raise InputError(
                'None is no player. Among the opponents of an Algorithm it stands for "learner", and needs a Seating. '
                'In an environment, use "self" for its earlier versions.'
            )
        if isinstance(player, type):
            raise InputError(f"{player.__name__} is a class. Pass an instance: {player.__name__}(...).")
        loaded = self._from_users_code(player, name)
        loaded.thread_safe |= getattr(player, "thread_safe", False) is True
        return loaded

    def _from_users_code(self, agent: Any, name: str | None) -> LoadedPlayer:
        rules, options, methods = self._rules, self._options, methods_of(agent)
        if not (methods or callable(agent) or _is_a(agent, _SB3_MODEL)):
            raise InputError(
                f"{name or shown(agent)} is neither a Player nor a model or a function of observations. A player has "
                "one of the methods choose(game), act(states), values(states) and action_values(states)."
            )
        name = name or str(getattr(agent, "name" if methods else "__name__", type(agent).__name__))
        is_module = _is_a(agent, _TORCH_MODULE)
        if options.method in methods or (options.method == FORWARD and callable(agent)):
            options.applied.add("method")
            methods = [method for method in methods if method == options.method]
        elif methods and is_module and getattr(agent.forward, "__func__", None) is not _loaded(_TORCH_MODULE).forward:
            raise InputError(
                f"{name} is a torch module, and also has {' and '.join(methods)}. Say how it is played, with "
                f'load_player(..., method=) or --method: "{FORWARD}" on tensors of observations, or "{methods[0]}" on '
                f"{'a Game' if methods[0] == 'choose' else 'States'}."
            )
        if methods:
            return object_player(agent, methods, name, rules, options)
        if is_module:
            return model_player(_loader("torch module")(agent, name), name, rules, options)
        if _is_a(agent, _SB3_MODEL):
            return model_player(_loader("sb3 model")(agent, name, rules, options), name, rules, options)
        return function_player(agent, name, rules, options)

    def _from_checkpoint(self, checkpoint: Checkpoint, name: str) -> LoadedPlayer:
        rules, options = self._rules, self._options
        checkpoint.require_rules(name, rules)
        observation = _observation_of(checkpoint, name, options)
        if checkpoint.has_users_network:
            options.applied.add("network")
        if PLAYED_BY in checkpoint.network or (checkpoint.network["form"] == MODULE and not checkpoint.graph):
            require_extra("train", f"The network of {name}", "torch")
        if PLAYED_BY in checkpoint.network:
            made = _loader("algorithm's player")(checkpoint.weights_only(), name, options, rules, observation)
            player = copy.copy(Resolver(rules, LoadOptions(options.sample, [observation])).load(made))
            player.name = name
        else:
            player = self._from_network(checkpoint, name, observation)
        if checkpoint.network.get(IS_COALITION):
            player = LoadedCoalition(player, name)
        elif checkpoint.is_reply:
            player.notes = (*player.notes, "Its values are each side's chance against the opponents of its training.")
        player.training_steps, player.training_run = checkpoint.steps, checkpoint.training_run
        return player

    def _from_network(self, checkpoint: Checkpoint, name: str, observation: str | Observation) -> LoadedPlayer:
        rules, sample, is_reply = self._rules, self._options.sample, checkpoint.is_reply
        form = MODULE if checkpoint.graph else checkpoint.network["form"]
        if form == POOLED:
            return PooledNetwork(checkpoint.pooled_layers(rules), rules, name=name, is_reply=is_reply)
        logits: Any = checkpoint.graph if form == MODULE else Network(checkpoint.layers())
        # A user's module and a user's observation are called from one thread.
        thread_safe = logits is not None and isinstance(observation, str)
        if logits is None:
            load = _loader("checkpoint's module")
            logits = load(checkpoint.weights_only(), name, self._options.network, rules, observation)
        if checkpoint.kind == POLICY and form == MOVE_SCORER:
            return MoveScorer(logits, rules, name=name, sample=sample)
        if checkpoint.kind == POLICY:
            policy = PolicyPlayer(logits, rules, observation=observation, name=name, sample=sample)
            policy.thread_safe = thread_safe
            return policy
        if form != MODULE and observation == "values":
            return ValueNetwork(logits, rules, name=name, is_reply=is_reply)
        return ValuePlayer(Chances(logits, observation, is_reply), rules, name=name, thread_safe=thread_safe)


def _observation_of(checkpoint: Checkpoint, name: str, options: LoadOptions) -> str | Observation:
    """A user's must be among the options, and must still write what it wrote in training."""
    wanted, record = checkpoint.observation, checkpoint.network.get(OWN_OBSERVATION)
    if record is None:
        return one_of("observation", wanted, OBSERVATION_NAMES)
    try:
        shape, stored = tuple(record["shape"]), np.array(record["fingerprint"], float).ravel()
        states = States.from_arrays(Rules(**record["rules"]), **record["positions"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{name} is damaged: its record of its observation cannot be read ({error!r}).") from None
    about = f"{name} was trained on an observation of its user's own, {wanted!r} of shape {shape}"
    brought = [algorithm.observation for algorithm in options.algorithms]
    given = [one for one in [*options.observations, *brought] if isinstance(one, Observation)]
    fitting = [one for one in given if (one.name, one.shape) == (wanted, shape)]
    for observation in fitting:
        if same_fingerprint(stored, fingerprint(states.observe(observation))):
            options.applied.add("observation")
            return observation
    if fitting:
        raise InputError(f"{about}, and this one writes other numbers than that did. Give it as it was in training.")
    others = "".join(f", and not on {one.name!r} of shape {one.shape}" for one in given)
    raise InputError(
        f"{about}{others}. A checkpoint never imports code, so name it: --observation MODULE:NAME, "
        'load_player(..., observation=...), or in a config { player = "...", observation = "MODULE:NAME" }.'
    )


@dataclasses.dataclass(frozen=True)
class _Text:
    """A player that is given as text. If it is neither a built-in name nor a path, it may be `module:name`."""

    text: str  # without "@N"
    depth: int | None
    built_in: str | None = None
    path: Path | None = None

    @classmethod
    def read(cls, given: str | os.PathLike) -> _Text:
        whole = os.path.expanduser(os.fspath(given))
        text, depth = split_depth(whole)
        if isinstance(given, str) and text.strip().lower() in NAMED:
            return cls(text, depth, built_in=text.strip().lower())
        if os.path.exists(whole):
            text, depth = whole, None
        # Stable-Baselines3 adds .zip to a name when it saves, and when it loads.
        found = next(filter(os.path.exists, (text, f"{text}.zip")), None)
        return cls(text, depth, path=user_path(os.path.join(os.curdir, found)) if found else None)


def _own_rules(player: Any, may_default: bool) -> Rules | None:
    if isinstance(player, str | os.PathLike):
        given = _Text.read(player)
        if given.path and (kind := foreign_kind(given.path)):
            return _loader("rules of onnx")(given.path) if kind == "onnx" else None
        if given.path:
            return rules_in(checkpoint_in([*runs_of_sweep(given.path), given.path][0]))
        player = import_name(given.text) if is_import_path(given.text) else None
    if isinstance(player, LoadedPlayer | Checkpoint):
        return player.rules
    if pool := _as_pool(player):
        return next(filter(None, (_own_rules(member, may_default) for member in pool.players)), None)
    if coalition := _as_coalition(player):
        return _own_rules(coalition.player, may_default)
    return _loader("rules of sb3 model")(player, may_default) if _is_a(player, _SB3_MODEL) else None


def _as_pool(player: Any) -> OpponentPool | None:
    if isinstance(player, Mapping) and "players" in player:  # as a pool stands in the JSON of a Gymnasium spec
        known_keys("key of a pool", player, ("players", "weights"))
        return OpponentPool(**player)
    return player if isinstance(player, OpponentPool) else None


def _as_coalition(player: Any) -> Coalition | None:
    if isinstance(player, Mapping) and player.keys() == {"coalition"}:  # likewise
        return Coalition(player["coalition"])
    return player if isinstance(player, Coalition) else None


def _loader(kind: str) -> Any:
    return pkgutil.resolve_name(_LOADERS[kind])


def _loaded(spec: str) -> Any:
    """What `module:name` names, or None if nothing has imported that module."""
    module, _, name = spec.partition(":")
    return getattr(sys.modules.get(module), name, None)


def _is_a(thing: Any, kind: str) -> bool:
    return isinstance(thing, _loaded(kind) or ())


def _seeds_in(folder: Path) -> list[Path]:
    runs = runs_of_sweep(folder)
    settings = list(dict.fromkeys(str(run.parent) for run in runs))
    if len(settings) > 1:
        raise InputError(
            f"The runs in {folder} differ in their settings, so they are not seeds of one experiment. Name the folder "
            f"of one setting: {', '.join(settings[:8])}{', ...' if len(settings) > 8 else ''}."
        )
    return runs


def _checked_options(given: LoadOptions) -> LoadOptions:
    default, method, output = given.default_observation, given.method, given.output
    return LoadOptions(
        flag("sample", given.sample),
        [] if given.observations is None else list(map(checked_observation, listed(given.observations))),
        flag("trust_pickle", given.trust_pickle),
        [] if given.network is None else listed(given.network),
        [] if given.vec_normalize is None else listed(given.vec_normalize),
        None if method is None else one_of("method", method, (FORWARD, *METHODS)),
        output if output is None or isinstance(output, str) else whole_number("output", output, 0),
        None if default is None else checked_observation(default),
        [] if given.algorithms is None else list(map(_algorithm, listed(given.algorithms))),
        None if given.batch_size is None else whole_number("batch_size", given.batch_size, 1, MAX_BATCH_SIZE),
    )


def _algorithm(given: Any) -> Any:
    found = import_name(given) if isinstance(given, str) and is_import_path(given) else given
    if not (isinstance(found, type) and getattr(found, "player_of", None)):
        raise InputError(f"algorithm must be an Algorithm that has player_of, or its module:Class, not {shown(given)}.")
    return found


def _require_applied(options: LoadOptions, players: list[LoadedPlayer]) -> None:
    """Refuse an option that took effect on none of the players."""
    members, applied = [member for player in players for member in player.members], set(options.applied)
    if any(member.sample for member in members):
        applied.add("sample")
    if any(member.observation in options.observations for member in members):
        applied.add("observation")
    given = vars(options) | {"observation": options.observations, "algorithm": options.algorithms}
    for option, use in _USES.items():
        if option not in applied and (given[option] or (option == "output" and options.output == 0)):
            names = " or ".join(dict.fromkeys(player.name for player in players))
            if option == "observation" and (seen := [member for member in members if member.observation]):
                use += f". {seen[0].name} takes {seen[0].observation}, but {options.observations[0]} was asked for"
            flag = "--" + option.replace("_", "-")
            raise InputError(f"{option} ({flag}) cannot apply to {names}. It is for {use}. Leave it out.")
    if len(options.vec_normalize) > len(options.normalized):
        raise InputError(
            f"vec_normalize (--vec-normalize) is given {len(options.vec_normalize)} times, but only "
            f"{len(options.normalized)} of the models need it. Give one for each that was trained under VecNormalize."
        )


def _searching(player: LoadedPlayer, named_depth: int | None, depth: int | None) -> LoadedPlayer:
    if None not in (named_depth, depth) and named_depth != depth:
        raise InputError(f"{player.name}@{named_depth} cannot also search to depth {depth}. Give one of the two.")
    depth = named_depth if depth is None else whole_number("depth", depth, 0)
    return player if depth is None or depth == player.depth else player._searching(depth)


def _adjusted(player: LoadedPlayer, seed: int | None, name: str | None = None) -> LoadedPlayer:
    """A copy with that seed and that name, if either is given."""
    if seed is None and name is None:
        return player
    player = copy.copy(player)
    player._choices = player._choices.copy() if seed is None else keys_for(seed)
    if name is not None:
        if not isinstance(name, str) or not name:
            raise InputError(f"name must be some text, not {shown(name)}.")
        player.name = name
    return player
