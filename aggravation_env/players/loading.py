"""The one resolver: from whatever stands for a player to the player."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..common.checkpoint import Checkpoint, checkpoint_in, load_checkpoint
from ..common.checks import InputError, flag, nearest, one_of, shown, whole_number
from ..common.imports import import_object, is_import_path
from ..engine.dice import keys_for
from ..observations import observation_name
from ..rules import Rules, require_rules, rules_or_default
from .base import LoadedPlayer
from .model_files import checkpoint_player, loader_for
from .names import NAMED, split_depth
from .pools import LoadedPool, OpponentPool, members_of
from .values import ValuePlayer
from .wrappers import wrap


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
) -> LoadedPlayer:
    """Turn anything that can play into a player. Every function that takes a player takes all of these.

    - A built-in name from `player_names()`, such as "expert" or "champion@2".
    - A path: a run folder, a checkpoint, or a Stable-Baselines3 `.zip`.
    - "module:name" of an object, a class or a function of the kinds below.
    - A function from observations [n, size] and int8 masks [n, actions] to actions [n].
    - An `OpponentPool`, or a player that is already loaded. `PolicyPlayer` makes one of a function to logits.
    - An object with any of the following methods. It moves by the first of them that it has.
        - `act(states)` returns actions [n].
        - `choose(game)` returns a `Move`.
        - `action_values(states)` returns [n, actions]; the legal action with the highest is played.
        - `values(states)` returns each side's chance of winning [n, sides], from 0 to 1, before the roll. This
          makes it a `ValuePlayer`, which can search, adjust for luck, give hints and judge replays. With a `depth`,
          it moves by that search, whatever other methods it has.

    An object that has `choose`, or is itself a function of observations and masks, may use the other method
    names for its own ends. They then count only if their argument is called `states`. Your code is called from
    one thread, unless your object has the attribute `thread_safe = True`.

    Args:
        player: Any of the above.
        rules: The rules. By default a checkpoint or a loaded player brings its own, and others play four players.
        seed: Fixes a player's random choices when you call `act` or `choose` yourself. In environments and
            matches they come from each game's seed.
        sample: A policy network that is read from a file samples its moves, and does not play the best.
        depth: A value player searches this many rolls ahead, from 0 to 4. The same as "@N" after a name or path.
        observation: What a function or a `.zip` is shown; for a function, "moves" by default.
        trust_pickle: A `.zip` may be unpickled if it cannot be read otherwise. That can run any code.
        name: What results call the player.
        network: For a checkpoint of your own network: the function that `train` was given, or its "module:name".
            A checkpoint never imports it by itself. Of a list of several, the one that it was trained with is taken.

    Returns:
        A `LoadedPlayer`; a `ValuePlayer` if it values positions. A loaded player that is passed in is not changed.

    Raises:
        InputError: The player is unknown or does not fit the rules, or an option cannot apply to it.
    """
    resolver = Resolver(rules_for([player]) if rules is None else rules, sample, observation, trust_pickle, network)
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

    Raises:
        InputError: As in `load_player`; for an option, only if it applies to none of the players.
    """
    if not isinstance(players, list | tuple):
        raise InputError(f"players must be a list of players, not {shown(players)}.")
    resolver = Resolver(rules_for(players) if rules is None else rules, sample, observation, trust_pickle, network)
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
    return _adjusted(_searching(player, named_depth, depth), seed)


def rules_for(players: Iterable[Any], /, **options: Any) -> Rules:
    """The rules of the first of `players` that has its own, or else the default ones.

    Args:
        players: Anything that `load_player` takes. Checkpoints and loaded players have rules of their own.
        **options: Options of `Rules` to change in the result.
    """
    return (next(filter(None, map(_own_rules, players)), None) or Rules()).replace(**options)


def _own_rules(player: Any) -> Rules | None:
    if isinstance(player, LoadedPlayer | Checkpoint):
        return player.rules
    if isinstance(player, OpponentPool):
        return next(filter(None, map(_own_rules, player.players)), None)
    if isinstance(player, str | os.PathLike):
        text = _text_and_depth(player)[0]
        if not _built_in(player, text) and os.path.exists(text) and not loader_for(Path(text)):
            return load_checkpoint(checkpoint_in(Path(text))).rules
    return None


class Resolver:
    """Loads players for one set of rules. An option is offered to each, and must take effect on at least one."""

    def __init__(
        self,
        rules: Rules,
        sample: bool = False,
        observation: str | None = None,
        trust_pickle: bool = False,
        network: Any = None,
        *,
        load_once: bool = False,
    ) -> None:
        self._rules, self._sample = require_rules(rules), flag("sample", sample)
        self._observation = None if observation is None else observation_name(observation)
        self._trust_pickle, self._read_a_model = flag("trust_pickle", trust_pickle), False
        self._networks = [] if network is None else list(network) if isinstance(network, list | tuple) else [network]
        self._read_a_users_network = False
        self._load_once, self._loaded = load_once, dict[object, LoadedPlayer]()

    def load(self, player: Any, depth: int | None = None) -> LoadedPlayer:
        is_text = isinstance(player, str | os.PathLike)
        key = player if is_text else id(player)
        if not self._load_once or key not in self._loaded:
            text, named_depth = _text_and_depth(player) if is_text else ("", None)
            loaded = self._from_text(player, text) if is_text else self._from_object(player)
            self._loaded[key] = _searching(loaded, named_depth, depth)
        return self._loaded[key]

    def _from_text(self, given: str | os.PathLike, text: str) -> LoadedPlayer:
        if name := _built_in(given, text):
            return NAMED[name].make(self._rules)
        if os.path.exists(text):
            return self._from_file(Path(text), text)
        if not is_import_path(text):
            raise InputError(
                f"Unknown player {text[:200]!r}: not a name, a run folder, a checkpoint, a .zip or "
                f"module:name. {nearest(text, NAMED)}"
            )
        player = copy.copy(self._from_object(import_object(text), text))
        file = getattr(sys.modules[text.partition(":")[0]], "__file__", None)
        player.source = Path(file) if file else None
        return player

    def _from_file(self, path: Path, name: str) -> LoadedPlayer:
        if loader := loader_for(path):
            options = {"observation": self._observation, "sample": self._sample, "trust_pickle": self._trust_pickle}
            player, self._read_a_model = self._from_object(loader.load()(path, self._rules, **options), name), True
        else:
            path = checkpoint_in(path)
            player = self._from_object(load_checkpoint(path), name)
        player.source = path
        return player

    def _from_object(self, player: Any, name: str | None = None) -> LoadedPlayer:
        if isinstance(player, LoadedPlayer):
            player._require_rules(self._rules)
            return player
        if isinstance(player, OpponentPool):
            return LoadedPool([self.load(member) for member in player.players], player.weights, self._rules)
        if isinstance(player, Checkpoint):
            self._read_a_users_network |= player.has_users_network
            return checkpoint_player(player, name or "checkpoint", self._rules, self._sample, self._networks)
        return wrap(player, name, self._rules, self._observation)

    def require_options_applied(self, players: list[LoadedPlayer]) -> None:
        """Judged by the players that came out, so that no kind of player can drop an option."""
        members = [member for player in players for member, _ in members_of(player)]
        if self._sample and not any(member.sample for member in members):
            option, use = "sample", "policy networks, when they are loaded from their file"
        elif self._observation and not any(member.observation == self._observation for member in members):
            option, use = "observation", "functions of observations and masks and for .zip models, when they are loaded"
        elif self._trust_pickle and not self._read_a_model:
            option, use = "trust_pickle", ".zip models"
        elif self._networks and not self._read_a_users_network:
            option, use = "network", "checkpoints of a network of your own"
        else:
            return
        names = " or ".join(dict.fromkeys(player.name for player in players))
        flag_name = "--" + option.replace("_", "-")
        raise InputError(f"{option} ({flag_name}) cannot apply to {names}. It is for {use}. Leave it out.")


def _text_and_depth(player: str | os.PathLike) -> tuple[str, int | None]:
    text = os.path.expanduser(os.fspath(player))
    is_name = isinstance(player, str) and _built_in(player, split_depth(text)[0])
    return (text, None) if os.path.exists(text) and not is_name else split_depth(text)


def _built_in(given: object, text: str) -> str | None:
    name = text.strip().lower()
    if not isinstance(given, str) or name not in NAMED or (NAMED[name].yields_to_path and os.path.exists(text)):
        return None
    return name


def _searching(player: LoadedPlayer, named_depth: int | None, depth: int | None) -> LoadedPlayer:
    if None not in (named_depth, depth) and named_depth != depth:
        raise InputError(f"{player.name}@{named_depth} cannot also search to depth {depth}. Give one of the two.")
    depth = named_depth if depth is None else whole_number("depth", depth, 0)
    if depth is None or depth == player.depth:
        return player
    if not isinstance(player, ValuePlayer):
        raise InputError(f"{player.name} cannot search. A depth is for players that value positions, such as champion.")
    return player._searching(depth)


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
