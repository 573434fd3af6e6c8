"""What can be told about a player's keeping to the benchmark's protocol."""

from __future__ import annotations

from collections.abc import Iterator

from aggravation_env import LoadedPlayer, Task, ValuePlayer
from aggravation_env.common.checkpoint import is_checkpoint, load_checkpoint


def uses_model(player: LoadedPlayer) -> bool:
    """A value player tries each move by the rules before it chooses."""
    return isinstance(player, ValuePlayer)


def departures(player: LoadedPlayer, task: Task) -> Iterator[str]:
    """Sentences to follow the player's name. Most of its training cannot be seen, so there may be others."""
    shown = task.options["observation"]
    if player.observation not in (None, shown):
        yield f'is shown "{player.observation}", and the task shows "{shown}".'
    if player.training_steps is not None and player.training_steps > task.budget:
        yield f"was trained for {player.training_steps:,} steps, and the budget is {task.budget:,}."
    if player.source and is_checkpoint(player.source) and load_checkpoint(player.source).config.get("task") != task.id:
        yield f'was not trained with task = "{task.id}", so its opponents or its rewards may have been others.'
