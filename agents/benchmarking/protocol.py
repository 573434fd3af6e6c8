"""What can be told about players' keeping to the benchmark's protocol."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from aggravation_env import LoadedPlayer, Task, ValuePlayer
from aggravation_env.common.checkpoint import is_checkpoint, load_checkpoint

MIN_SEEDS = 5
_NOT_OF_THE_METHOD = {"format", "seed", "threads", "device", "evaluation"}  # keys of a config

Config = dict[str, Any]


def looks_ahead(player: LoadedPlayer) -> bool:
    """A value player tries each move by the rules before it chooses."""
    return isinstance(player, ValuePlayer)


def too_few_seeds(players: Sequence[LoadedPlayer]) -> Iterator[str]:
    if len(players) < MIN_SEEDS:
        yield f"A result needs {MIN_SEEDS} seeds or more, and this one has {len(players)}."


def departures(players: Sequence[LoadedPlayer], task: Task) -> Iterator[str]:
    """Most of the players' training cannot be seen, so there may be others."""
    configs = [_config_of(player) for player in players]
    for player, config in zip(players, configs, strict=True):
        yield from (f"{player.name} {sentence}" for sentence in _of_one(player, config, task))
    yield from _of_runs([(player.name, config) for player, config in zip(players, configs, strict=True) if config])


def _of_runs(runs: list[tuple[str, Config]]) -> Iterator[str]:
    """Seeds of one method have the same settings."""
    for (name, config), (other_name, other) in itertools.pairwise(runs):
        differing = {key for key in config | other if config.get(key) != other.get(key)}
        if keys := sorted(differing - _NOT_OF_THE_METHOD):
            yield f"{name} and {other_name} are not seeds of one method: their configs differ in {', '.join(keys)}."


def _config_of(player: LoadedPlayer) -> Config | None:
    return load_checkpoint(player.source).config if player.source and is_checkpoint(player.source) else None


def _of_one(player: LoadedPlayer, config: Config | None, task: Task) -> Iterator[str]:
    shown = task.options["observation"]
    if player.observation not in (None, shown):
        yield f'is shown "{player.observation}", and the task shows "{shown}".'
    if player.sample:
        yield "samples its moves, and does not play its best."
    if player.training_steps is not None and player.training_steps > task.budget:
        yield f"was trained for {player.training_steps:,} steps, and the budget is {task.budget:,}."
    if config is not None and config.get("task") != task.id:
        yield f'was not trained with task = "{task.id}", so its opponents or its rewards may have been others.'
