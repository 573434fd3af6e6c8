"""A run's own reward and observation: imported, tried, and compared with those that the run began with."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from aggravation_env import EnvOptions, GameBatch, InputError, Observation, Rules, StepOptions
from aggravation_env.formats.checkpoint import OWN_OBSERVATION, Checkpoint
from aggravation_env.formats.fingerprints import fingerprint, same_fingerprint
from aggravation_env.util.imports import require_named

from ..config.schema import Config
from ..config.sections import as_text
from ..identity import fixed_positions
from .networks.blueprint import Blueprint
from .resuming import Origin


def load_reward(config: Config, origin: Origin, before: list[float] | None) -> tuple[Any, list[float] | None]:
    """The algorithm's settings with the reward function imported, and its fingerprint if it has a steady one."""
    if config.reward is None:
        return config.learning, None
    key = f"{config.algorithm_class.name}.reward"
    if isinstance(config.reward, str):
        require_named(config.reward, f'Give it again, as the setting "{key}".')
    with origin.importing(config.reward):
        function = StepOptions(reward=config.reward).reward
    first, second = (_reward_fingerprint(function, config.rules) for _ in range(2))
    if before and not same_fingerprint(before, first):
        raise InputError(
            f"{key}, {as_text(config.reward)}, pays other rewards than when the run began. Put the earlier function "
            "back, or begin a new run from this one's weights with start_from."
        )
    return config.learning.model_copy(update={"reward": function}), first if same_fingerprint(first, second) else None


def _reward_fingerprint(function: Any, rules: Rules) -> list[float]:
    """From what it pays for every move and pass in some positions. A function that fails there is refused."""
    states = fixed_positions(rules)[::4].with_every_roll()
    parents, actions, _ = states.successors()
    batch = GameBatch.from_states(states[parents], 0, reward=function, skip_passes=False)
    return [part.sum() for part in np.array_split(fingerprint(batch.play(actions).rewards), 16)]


def load_observation(config: Config, origin: Origin) -> str | Observation:
    if isinstance(config.observation, str):
        require_named(config.observation, 'Give it again, as the setting "observation".')
    with origin.importing(config.observation):
        return EnvOptions(observation=config.observation).observation


def check_observation(blueprint: Blueprint, latest: Checkpoint | None) -> None:
    """Refuse a user's observation that varies, or is not that of the `latest` checkpoint."""
    name, now = str(blueprint.observation), blueprint.own_observation
    again = dataclasses.replace(blueprint).own_observation  # a copy has nothing cached
    if now is None or again is None:
        return
    if not same_fingerprint(now["fingerprint"], again["fingerprint"]):
        raise InputError(f'The observation "{name}" must write the same numbers whenever it is asked.')
    if latest:
        before = latest.network.get(OWN_OBSERVATION, {})
        is_alike = (latest.observation, before.get("shape")) == (name, now["shape"])
        if not (is_alike and same_fingerprint(before["fingerprint"], now["fingerprint"])):
            raise InputError(
                f'The observation "{name}" is not the one that the run began with: its name, its shape or its numbers '
                "differ. Put the earlier one back."
            )
