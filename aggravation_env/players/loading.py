"""The public ways to load players."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any

from ..common.checks import InputError, flag, listed, one_of, shown, whole_number
from ..common.models import LoadOptions
from ..engine.dice import keys_for
from ..observations import observation_name
from ..rules import Rules, rules_or_default
from .base import LoadedPlayer
from .names import NAMED, split_depth
from .resolver import Resolver, own_rules, searching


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
