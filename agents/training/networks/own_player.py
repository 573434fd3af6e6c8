"""The player that an `Algorithm` makes of its network. The user hands it in: a checkpoint imports nothing."""

from __future__ import annotations

from typing import Any

from aggravation_env import InputError, Rules
from aggravation_env.formats.checkpoint import PLAYED_BY, Checkpoint
from aggravation_env.formats.model import LoadOptions
from aggravation_env.util.checks import blamed, raised
from aggravation_env.util.imports import is_import_path

from .blueprint import module_of

_SIGNATURE = "It is a static method that takes (network, rules, observation, settings) and returns a player."


def load_own_player(checkpoint: Checkpoint, name: str, options: LoadOptions, rules: Rules, observation: Any) -> Any:
    """What `player_of` returns, for the algorithm among the `options` that has the checkpoint's section."""
    section = str(checkpoint.network[PLAYED_BY])
    fitting = [one for one in options.algorithms if one.name == section]
    if len(fitting) != 1:
        stored = str(checkpoint.config.get("algorithm"))
        flag = stored if is_import_path(stored) else "MODULE:CLASS"
        raise InputError(
            f"{name} is played by its algorithm, {section!r}, and a checkpoint never imports code. If you trust that "
            f"code, name it, and no other of that name: --algorithm {flag}, load_player(..., algorithm=...), or in a "
            f'config {{ player = "...", algorithm = "{flag}" }}.'
        )
    algorithm = fitting[0]
    options.applied.add("algorithm")
    networks = [*options.network, *filter(None, [algorithm.default_network])]
    module = module_of(checkpoint, name, networks, observation)[1].requires_grad_(False)
    with blamed(lambda error: InputError(f"The settings in {name} do not fit the algorithm {section}: {error}")):
        settings = algorithm.Settings.model_validate(checkpoint.config[section])
    with blamed(lambda error: InputError(f"player_of() of the algorithm {section} {raised(error)}. {_SIGNATURE}")):
        player = algorithm.player_of(module, rules, observation, settings)
    if player is None:
        raise InputError(f"player_of() of the algorithm {section} returned None. {_SIGNATURE}")
    return player
