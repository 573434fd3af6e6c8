"""`write_dataset`: a player's games as a Minari data set, for offline RL."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from aggravation_env import (
    AggravationVectorEnv,
    Coalition,
    EnvOptions,
    InputError,
    LoadedPlayer,
    OpponentPool,
    Rules,
    fill_seats,
    load_player,
    load_players,
    rules_for,
)
from aggravation_env.util.checks import finite_number, listed, shown, whole_number
from aggravation_env.util.imports import is_import_path, require_extra
from aggravation_env.util.reporting import progress_bar

from .evaluation.replies import Replies, replies_so_far
from .evaluation.statistics import share_interval
from .folders import claimed
from .identity import require_one_player
from .seeds import Purpose, derive_seed

if TYPE_CHECKING:
    from minari import MinariDataset
    from minari.data_collector import EpisodeBuffer

MAX_GAMES = 10_000_000
ABOUT = "aggravation"  # the key of our own facts in a data set's metadata
_ENV_ID = "Aggravation-v1"
_AT_ONCE = 128  # games in memory
_STAND_IN = "random"  # for the games that fill a batch and are not recorded. The real opponents may be costly to ask


def write_dataset(
    dataset_id: str,
    player: Any,
    rules: Rules | None = None,
    games: int = 1000,
    seed: int = 0,
    *,
    opponents: Any = "expert",
    random_share: float = 0.0,
    progress: bool = False,
    **options: Any,
) -> MinariDataset:
    """Record a player's games as a new Minari data set, and return it. It needs the extra `[minari]`.

    An episode is one game of `Aggravation-v1`, from a seat that is drawn for it. Its infos have "action_mask", "seat",
    and "random_move": whether the move from that observation was one of the `random_share`. The data set appears in
    Minari's folder only once it is whole. Its metadata has the players, the share, the seed and the win rate under
    "aggravation", and `recover_environment()` makes the environment with its rules, opponents and options.

    Args:
        dataset_id: Minari's name for it, such as "aggravation/expert-v0".
        player: Anything that `load_player` takes, but for a pool or a coalition.
        rules: The rules; by default those of `rules_for`.
        games: How many games to record.
        seed: Fixes the dice and all random choices. Each episode records the seed with which `reset` begins it again.
        opponents: As in `AggravationEnv`, partners included. They are stored, so give each by its name, its path or
            its "module:name". Pools and coalitions of those can be stored too.
        random_share: The chance, from 0 to 1, that a random legal move is played in place of the player's.
        progress: Show a progress bar on stderr.
        **options: The `EnvOptions`, such as `observation` and `skip_forced`. Give code as its "module:name".

    Raises:
        InputError: An argument is not as described, or cannot be stored.
        FileExistsError: There is a data set of that name.
        PlayerError: A user's player failed or chose an illegal action.
    """
    require_extra("minari", "Writing a data set", "minari", "h5py")
    import h5py
    import minari
    from minari.dataset.minari_storage import MinariStorage

    folder, games = _new_folder(dataset_id), whole_number("games", games, 1, MAX_GAMES)
    if not 0 <= finite_number("random_share", random_share) <= 1:
        raise InputError(f"random_share (--random-share) must be from 0 to 1, such as 0.1, not {random_share:g}.")
    options["rules"] = rules_for([player, *listed(opponents)]) if rules is None else rules
    parsed = EnvOptions.from_keywords(options)
    seats = _by_name(opponents, parsed.rules)
    spec = _stored_spec({"observation": parsed.observation, **options, "rules": parsed.rules, "opponents": seats})
    (recorded,) = load_players(
        [player], parsed.rules, seed=derive_seed(seed, Purpose.DATASET, 0), default_observation=parsed.observation
    )
    require_one_player(recorded, "Record one")
    recorder = _Recorder(recorded, spec, seed, random_share)
    with _written_whole(folder, dataset_id) as data, progress_bar("Recording", progress) as report:
        storage = MinariStorage.new(data, *recorder.spaces, env_spec=spec, data_format="hdf5")
        # Minari counts the episodes before it adds each. In a file without this index, that takes ever longer.
        h5py.File(next(data.glob("*.hdf5")), "w", track_order=True).close()
        for start in range(0, games, _AT_ONCE):
            report(start / games, f"game {start + 1:,} of {games:,}")
            storage.update_episodes(recorder.episodes(range(start, min(start + _AT_ONCE, games))))
        storage.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__, **recorder.about()})
    return minari.load_dataset(dataset_id)


def _new_folder(dataset_id: str) -> Path:
    from minari.dataset.minari_dataset import gen_dataset_id, parse_dataset_id
    from minari.storage import get_dataset_path

    try:
        is_usable = gen_dataset_id(*parse_dataset_id(dataset_id)) == dataset_id  # Minari would list a-v00 as a-v0
    except (TypeError, ValueError):
        is_usable = False
    if not is_usable:
        raise InputError(
            f"{shown(dataset_id)} is no name for a Minari data set. Write it as NAME-v0 or GROUP/NAME-v0, such as "
            "aggravation/expert-v0. Use letters, digits, - and _, and at least two for a group."
        )
    for group in Path(dataset_id).parents[:-1]:
        if (get_dataset_path(str(group)) / "data").exists():
            raise InputError(f"Minari takes {group} for a data set, so it cannot hold others. Name another group.")
    if "data" in Path(dataset_id).parts[1:]:
        raise InputError('Minari takes a folder with "data" in it for a data set. Give that group another name.')
    if (folder := get_dataset_path(dataset_id).absolute()).exists():
        raise FileExistsError(
            f"The data set {dataset_id} already exists, in {folder}. Give it another version or name, or remove it "
            f"with `minari delete {dataset_id}`."
        )
    return folder


@contextlib.contextmanager
def _written_whole(folder: Path, dataset_id: str) -> Iterator[Path]:
    """Where to write the data. Minari passes over hidden folders, so nobody can load a part of a data set."""
    from minari.namespace import create_namespace, list_local_namespaces

    hidden = folder.with_name(f".{folder.name}.unfinished")
    draft = hidden / folder.name
    with claimed(hidden, "name for the data set"):
        shutil.rmtree(draft, ignore_errors=True)  # of a process that was killed
        try:
            draft.mkdir()
            yield draft / "data"
            if (namespace := dataset_id.rpartition("/")[0]) and namespace not in list_local_namespaces():
                create_namespace(namespace)
            draft.rename(_new_folder(dataset_id))
        finally:
            shutil.rmtree(hidden, ignore_errors=True)


def _by_name(given: Any, rules: Rules) -> Any:
    """The opponents, with paths that hold from any working folder."""
    if isinstance(given, list | tuple):
        return [_by_name(one, rules) for one in given]
    if isinstance(given, OpponentPool):
        return OpponentPool(_by_name(given.players, rules), given.weights)
    if isinstance(given, Coalition):
        return Coalition(_by_name(given.player, rules))
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"A data set stores its opponents, and cannot store {shown(given)}. Give a name, a path or module:name."
        )
    is_path = load_player(given, rules).source and not is_import_path(os.fspath(given))
    return os.path.abspath(os.path.expanduser(given)) if is_path else given


def _stored_spec(options: dict[str, Any]) -> EnvSpec:
    """The environment as it comes back from its JSON. The games are played in that, so it is what readers recover."""
    spec = gymnasium.make(_ENV_ID, **options).spec
    assert spec is not None
    try:
        return EnvSpec.from_json(spec.to_json())
    except (TypeError, ValueError):
        raise InputError(
            'A data set stores its environment, and cannot store code. Give an observation or reward as "module:name".'
        ) from None


class _Recorder:
    """Plays a batch of games at a time, and cuts it into episodes."""

    def __init__(self, player: LoadedPlayer, spec: EnvSpec, seed: int, random_share: float) -> None:
        self._player, self._seed, self._random_share = player, int(seed), float(random_share)
        self._opponents = fill_seats(spec.kwargs["opponents"], player.rules)
        options: dict[str, Any] = spec.kwargs | {"opponents": _STAND_IN}
        self._envs = AggravationVectorEnv(_AT_ONCE, **options)
        self.spaces = self._envs.single_observation_space, self._envs.single_action_space
        self._chance = np.random.default_rng(derive_seed(seed, Purpose.DATASET, 1))
        self._games = self._wins = 0
        self._replies_before = replies_so_far([player, *self._opponents])

    def episodes(self, numbers: range) -> list[EpisodeBuffer]:
        from minari.data_collector import EpisodeBuffer

        first = derive_seed(self._seed, Purpose.DATASET, 2) + numbers.start
        playing, lengths = np.arange(_AT_ONCE) < len(numbers), np.zeros(_AT_ONCE, np.int64)
        self._envs.set_opponents(_STAND_IN)
        self._envs.set_opponents(self._opponents, np.flatnonzero(playing))
        observation, info = self._envs.reset(seed=range(first, first + _AT_ONCE))
        observations, masks, steps = [observation], [info["action_mask"]], []
        self._envs.set_opponents(_STAND_IN)
        while playing.any():
            actions, at_random = self._actions(masks[-1], playing)
            step = self._envs.play(actions)
            observations.append(step.observations)
            masks.append(step.action_masks)
            steps.append((actions, step.rewards, step.terminated, step.truncated, at_random))
            lengths += playing
            self._wins += int((playing & step.is_success).sum())
            playing &= ~(step.terminated | step.truncated)
        self._games += len(numbers)
        actions, rewards, terminated, truncated, at_random = (
            np.stack(field, axis=1) for field in zip(*steps, strict=True)
        )
        seen, legal = np.stack(observations, axis=1), np.stack(masks, axis=1)
        return [
            EpisodeBuffer(
                seed=first + row,
                observations=seen[row, : length + 1],
                actions=actions[row, :length],
                rewards=rewards[row, :length],
                terminations=terminated[row, :length],
                truncations=truncated[row, :length],
                infos={
                    "action_mask": legal[row, : length + 1],
                    "seat": np.full(length + 1, info["seat"][row]),
                    "random_move": np.append(at_random[row, :length], False),
                },
            )
            for row, length in enumerate(lengths[: len(numbers)].tolist())
        ]

    def _actions(self, masks: np.ndarray, playing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An action for each game, and whether it is one of the random share. A forced move is nobody's choice."""
        actions = (masks * (1 + self._chance.random(masks.shape))).argmax(axis=1)
        has_choice = playing & (masks.sum(axis=1) > 1)
        at_random = has_choice & (self._chance.random(len(masks)) < self._random_share)
        asked = has_choice & ~at_random
        actions[asked] = self._player.act(self._envs.states[asked])
        return actions, at_random

    def about(self) -> dict[str, Any]:
        """The metadata, in Minari's fields and in ours."""
        player, replies = self._player, Replies()
        replies.add([player, *self._opponents], replies_so_far([player, *self._opponents]) - self._replies_before)
        mixed = f", with {self._random_share:.3g} of its choices made at random" if self._random_share else ""
        return {
            "algorithm_name": player.name,
            "description": f"Aggravation under {player.rules!r}, played by {player.name}{mixed}.",
            ABOUT: {
                "version": importlib.metadata.version("aggravation-env"),
                "player": replies.settings(player),
                "opponents": list(map(replies.settings, self._opponents)),
                "random_share": self._random_share,
                "seed": self._seed,
                "win_rate": self._wins / self._games,
                "interval": share_interval(self._wins, self._games),
            },
        }
