"""The player that an `Algorithm` makes of its network. The user hands it in: a checkpoint imports nothing."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from aggravation_env import InputError, LoadedPlayer, Rules, load_players
from aggravation_env.formats.checkpoint import MOVES_PROBE, PLAYED_BY, Checkpoint
from aggravation_env.formats.model import LoadOptions
from aggravation_env.util.checks import blamed, raised
from aggravation_env.util.imports import is_import_path, name_of

from ...identity import RECORDED, fixed_positions
from .blueprint import module_of

_SIGNATURE = "It is a static method that takes (network, rules, observation, settings) and returns a player."
_TIES = 2  # recorded moves that rounding on another machine may change


def load_own_player(checkpoint: Checkpoint, name: str, options: LoadOptions, rules: Rules, observation: Any) -> Any:
    """What `player_of` returns, if that still makes the moves that the checkpoint records."""
    algorithm = _algorithm_of(checkpoint, name, options)
    options.applied.add("algorithm")
    networks = [*options.network, *filter(None, [algorithm.default_network])]
    module = module_of(checkpoint, name, networks, observation)[1].requires_grad_(False)
    with blamed(lambda error: InputError(f"The settings in {name} do not fit {name_of(algorithm)}: {error}")):
        settings = algorithm.Settings.model_validate(checkpoint.config[algorithm.name])
    culprit = f"player_of() of the algorithm {algorithm.name}"

    def made_for(rules: Rules) -> tuple[Any, LoadedPlayer]:
        with blamed(lambda error: InputError(f"{culprit} {raised(error)}. {_SIGNATURE}")):
            made = algorithm.player_of(module, rules, observation, settings)
        if made is None:
            raise InputError(f"{culprit} returned None. {_SIGNATURE}")
        with blamed(lambda error: InputError(f"{culprit} returned what cannot play: {error}")):
            return made, load_players([made], rules, seed=0, default_observation=observation)[0]

    if (recorded := checkpoint.tensors.get(MOVES_PROBE)) is not None:
        moves = _moves_of(made_for(checkpoint.rules)[1])
        if moves.shape != recorded.shape or np.count_nonzero(moves != recorded) > _TIES:
            raise InputError(
                f"With the weights of {name}, {culprit} makes other moves than it did in training. Give the algorithm "
                "as it was. To try another player, make that yourself from train(resume=FOLDER).network()."
            )
    return made_for(rules)[0]  # a fresh one, since a player may remember what it was asked


def with_moves(checkpoint: Checkpoint, player: LoadedPlayer) -> Checkpoint:
    """The checkpoint with some moves of its `player`, by which that is known again, unless they vary."""
    moves = _moves_of(player)
    steady = {MOVES_PROBE: moves} if np.array_equal(moves, _moves_of(player)) else {}
    return dataclasses.replace(checkpoint, tensors=checkpoint.tensors | steady)


def _moves_of(player: LoadedPlayer) -> np.ndarray:
    return player.act(fixed_positions(player.rules)[RECORDED])


def _algorithm_of(checkpoint: Checkpoint, name: str, options: LoadOptions) -> Any:
    section, stored = checkpoint.network[PLAYED_BY], str(checkpoint.config.get("algorithm"))
    named = list(dict.fromkeys(one for one in options.algorithms if one.name == section))
    fitting = [one for one in named if name_of(one) == stored] or named
    if len(fitting) > 1:
        raise InputError(
            f"{name} was trained by {stored}, and {' and '.join(map(name_of, fitting))} both have its name, "
            f"{section!r}. Give only the one of its training."
        )
    if not fitting:
        flag = stored if is_import_path(stored) else "MODULE:CLASS"
        raise InputError(
            f"{name} is played by its algorithm, {section!r}, and a checkpoint never imports code. If you trust that "
            f"code, name it: --algorithm {flag}, load_player(..., algorithm=...), or in a config "
            f'{{ player = "...", algorithm = "{flag}" }}.'
        )
    return fitting[0]
