"""The public ways to load players.

Who sits in which seat.

The one resolver: from whatever stands for a player to the player.

Our checkpoints as players.

Find the code that makes players of other libraries' models. Packages announce it as entry points.

- In the group `aggravation_env.loaders`, named for a file's suffix: a module with `load(path, rules, options)`, and
  with `rules_of(path)` if such files can state their rules. It returns a `Model`, a `Checkpoint` or a player.
  The one for "safetensors" is a function that builds the torch modules of our own checkpoints.
- In the group `aggravation_env.wrappers`, named `package.Class`: a function of (an instance, its name, options) that
  returns a `Model`. `Model` and the options are in `common/models.py`.
"""

from __future__ import annotations

import copy
import functools
import importlib.metadata
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.dice import keys_for
from ..formats.checkpoint import MODULE, MOVE_SCORER, POLICY, POOLED, Chances, Checkpoint, load_checkpoint
from ..formats.model import LoadOptions, Model
from ..formats.runs import (
    checkpoint_in,
    runs_of_sweep,
    unfinished_run,
    warn_if_hidden,
)
from ..observations import observation_name
from ..rules import Rules, require_rules, rules_or_default
from ..util.checks import InputError, flag, known_keys, listed, nearest, one_of, shown, whole_number
from ..util.files import user_path
from ..util.imports import MissingExtraError, import_object, is_import_path, require_extra
from .base import LoadedPlayer
from .built_in import NAMED, split_depth
from .functions import model_player, wrap
from .networks import Network, PooledNetwork, ValueNetwork
from .policies import MoveScorer, PolicyPlayer
from .pools import LoadedPool, LoadedSweep, OpponentPool
from .values import ValuePlayer


def load_player(
    player: Any,
    rules: Rules | None = None,
    *,
    seed: int | None = None,
    sample: bool = False,
    depth: int | None = None,
    observation: str | None = None,
    trust_pickle: bool = False,
    name: str | None = None,
    network: Any = None,
    vec_normalize: Any = None,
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
    - A Stable-Baselines3 model.
    - An `OpponentPool`, or a player that is already loaded.
    - An object with any of the following methods. It moves by the first of them that it has.
        - `act(states)` returns actions [n].
        - `choose(game)` returns a `Move`.
        - `action_values(states)` returns [n, actions]; the legal action with the highest is played.
        - `values(states)` returns each side's chance of winning [n, sides], from 0 to 1, before the roll. This
          makes it a `ValuePlayer`, which can search, adjust for luck, give hints and judge replays. With a `depth`,
          it moves by that search, whatever other methods it has.

    An object that has `choose`, or is itself a module or a function of observations and masks, may use the other
    method names for its own ends. They then count only if their argument is called `states`. Your code is called
    from one thread, unless your object has the attribute `thread_safe = True`.

    Args:
        player: Any of the above.
        rules: The rules. By default a checkpoint or a loaded player brings its own, and others play four players.
        seed: Fixes a player's random choices when you call `act` or `choose` yourself. In environments and
            matches they come from each game's seed.
        sample: A policy samples its moves, and does not play the best: by the softmax of its legal logits, or by its
            outputs themselves if they are probabilities.
        depth: A value player searches this many rolls ahead, from 0 to 4. The same as "@N" after a name or path.
        observation: What a function or a model is shown. A model's input size tells this, and it is asked for where
            that is not certain. A function gets "moves" by default.
        trust_pickle: A `.zip` may be unpickled if it cannot be read otherwise. That can run any code.
        name: What results call the player.
        network: For a checkpoint of your own network: the function that `train` was given, or its "module:name".
            A checkpoint never imports it by itself. Of a list of several, the one that it was trained with is taken.
        vec_normalize: For a Stable-Baselines3 model that was trained under `VecNormalize`: the path that
            `VecNormalize.save` wrote, which is read without unpickling; the `VecNormalize` itself; or "rewards-only"
            if the observations were not normalized. For several such models, a list in their order.

    Returns:
        A `LoadedPlayer`; a `ValuePlayer` if it values positions. A loaded player that is passed in is not changed.

    Raises:
        InputError: The player is unknown or does not fit the rules, or an option cannot apply to it.
    """
    options = _options(sample, observation, trust_pickle, network, vec_normalize)
    resolver = Resolver(rules_for([player]) if rules is None else rules, options)
    loaded = resolver.load(player, depth)
    resolver.require_options_applied([loaded])
    return _adjusted(loaded, seed, name)


def load_players(
    players: Sequence[Any],
    rules: Rules | None = None,
    *,
    seed: int | None = None,
    sample: bool = False,
    observation: str | None = None,
    trust_pickle: bool = False,
    network: Any = None,
    vec_normalize: Any = None,
    default_observation: str | None = None,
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
        default_observation: What is shown, in place of "moves", to functions and models whose own inputs do not tell.
            Unlike `observation`, it need not apply to any of the players.

    Raises:
        InputError: As in `load_player`; for an option, only if it applies to none of the players.
    """
    if not isinstance(players, list | tuple):
        raise InputError(f"players must be a list of players, not {shown(players)}.")
    options = _options(sample, observation, trust_pickle, network, vec_normalize)
    options.default_observation = None if default_observation is None else observation_name(default_observation)
    resolver = Resolver(rules_for(players) if rules is None else rules, options)
    loaded = [resolver.load(player) for player in players]
    resolver.require_options_applied(loaded)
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
    return _adjusted(searching(player, named_depth, depth), seed)


def rules_for(players: Iterable[Any], /, **options: Any) -> Rules:
    """The rules of the first of `players` that has its own, or else the default ones.

    Args:
        players: Anything that `load_player` takes. Checkpoints, exported models and loaded players have their own.
        **options: Options of `Rules` to change in the result.
    """
    return (next(filter(None, map(own_rules, players)), None) or Rules()).replace(**options)


def _options(
    sample: bool, observation: str | None, trust_pickle: bool, network: Any, vec_normalize: Any
) -> LoadOptions:
    return LoadOptions(
        flag("sample", sample),
        None if observation is None else observation_name(observation),
        flag("trust_pickle", trust_pickle),
        [] if network is None else listed(network),
        [] if vec_normalize is None else listed(vec_normalize),
    )


def _adjusted(player: LoadedPlayer, seed: int | None, name: str | None = None) -> LoadedPlayer:
    if seed is None and name is None:
        return player
    player = copy.copy(player)
    player._choices = player._choices.copy() if seed is None else keys_for(seed)
    if name is not None:
        if not isinstance(name, str) or not name:
            raise InputError(f"name must be some text, not {shown(name)}.")
        player.name = name
    return player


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
    return name if isinstance(given, str) and name in NAMED else None


def _path_of(given: object, text: str) -> Path | None:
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


def checkpoint_player(
    checkpoint: Checkpoint, name: str, rules: Rules, sample: bool, networks: Sequence[Any]
) -> LoadedPlayer:
    """`networks` are the user's functions, one of which may build the checkpoint's module."""
    checkpoint.require_rules(name, rules)
    player = _player(checkpoint, name, rules, sample, networks)
    player.training_steps, player.training_run = checkpoint.steps, checkpoint.training_run
    return player


def _player(checkpoint: Checkpoint, name: str, rules: Rules, sample: bool, networks: Sequence[Any]) -> LoadedPlayer:
    observation, form = observation_name(checkpoint.observation), checkpoint.network["form"]
    if form == POOLED:
        return PooledNetwork(checkpoint.pooled_layers(rules), rules, name=name)
    logits: Any = _module(checkpoint, name, rules, networks) if form == MODULE else Network(checkpoint.layers())
    if checkpoint.kind == POLICY and form == MOVE_SCORER:
        return MoveScorer(logits, rules, name=name, sample=sample)
    if checkpoint.kind == POLICY:
        return PolicyPlayer(logits, rules, observation=observation, name=name, sample=sample)
    if form != MODULE and observation == "values":
        return ValueNetwork(logits, rules, name=name)
    return ValuePlayer(Chances(logits, observation), rules, name=name, thread_safe=form != MODULE)


def _module(
    checkpoint: Checkpoint, name: str, rules: Rules, networks: Sequence[Any]
) -> Callable[[np.ndarray], np.ndarray]:
    require_extra("train", f"The network of {name}", "torch")
    loader = announced("loaders", "safetensors")
    if loader is None:
        raise MissingExtraError(
            f"The loader for the network of {name} is not announced. Install aggravation-env again."
        )
    return loader(checkpoint.weights_only(), name, networks, rules)


_ZIP = b"PK\x03\x04"


@functools.cache
def _announced() -> dict[tuple[str, str], importlib.metadata.EntryPoint]:
    """Once, since it reads every installed package's metadata."""
    found = importlib.metadata.entry_points()
    return {
        (group, point.name): point
        for group in ("loaders", "wrappers")
        for point in found.select(group=f"aggravation_env.{group}")
    }


def announced(group: str, name: str) -> Any:
    point = _announced().get((group, name))
    return point.load() if point else None


def loader_for(path: Path) -> Any:
    """None for a folder or one of our checkpoints. A zip is known by its first bytes, whatever it is called."""
    suffix = path.suffix.lower().removeprefix(".")
    if not path.is_file():
        return None
    with path.open("rb") as file:
        if file.read(len(_ZIP)) == _ZIP:
            return announced("loaders", "zip")
    return None if suffix == "safetensors" else announced("loaders", suffix)


def wrapper_for(agent: Any) -> Any:
    """None, unless `agent` is an instance of a class that is announced."""
    bases = (base for base in type(agent).__mro__ if base.__module__ != "builtins")
    names = (f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in bases)
    return next(filter(None, (announced("wrappers", name) for name in names)), None)
