"""What the trainer needs of an algorithm, and what it gives one. All of it is public, and imports without torch."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from aggravation_env import Observation, Rules
from aggravation_env.util.imports import require_extra

from ..config.opponents import OpponentSettings, PolicySettings
from ..config.sections import MAX_SAMPLES, AlgorithmSettings, RewardSettings

if TYPE_CHECKING:
    import torch

__all__ = [
    "MAX_SAMPLES",
    "Algorithm",
    "AlgorithmSettings",
    "OpponentSettings",
    "PolicySettings",
    "RewardSettings",
    "Update",
    "make_soap",
]


@dataclasses.dataclass(frozen=True)
class Update:
    """What one `Algorithm.update` did.

    Attributes:
        steps: How many steps it played.
        metrics: Numbers to log, by name. "loss" must be among them; if it is not finite, the run stops. The log
            has its own "steps", "time", "steps_per_second", "running_win_rate" and "running_games".
        won: For each game that ended, whether the learner won it. With None, as in self-play, the trainer plays a
            few games on the side for the running win rate.
    """

    steps: int
    metrics: Mapping[str, float]
    won: Any = None


class Algorithm(abc.ABC):
    """The base class of a learning algorithm. Name yours in a config as `algorithm = "module:Class"`.

    It only plays and learns. The trainer builds the network, keeps the run folder, logs, evaluates and resumes.
    A subclass sets the first four attributes, and perhaps the next two. The trainer sets the others before it calls
    `start`, but for `optimizer`, which `start` makes.

    Attributes:
        name: Its section in a config, such as "ppo".
        learns: "policy" for a network that returns logits and values. "value" for one that returns a logit for each
            side: for a softmax or, if it has `opponents`, as that side's log odds against them. "custom" for one that
            returns any tensors with a row for each observation, and is played by `player_of`.
        Settings: The model of its section: a subclass of `AlgorithmSettings` or, for a policy, of `PolicySettings`.
            `OpponentSettings` and `RewardSettings` bring those settings.
        observation: What the network is shown. A config's `observation` replaces it.
        default_network: What builds the network if the config names none, as `network` of `train` does.
        player_of: A static method `(network, rules, observation, settings)` that returns anything that `load_player`
            takes, such as an object that searches. It then makes the player of every checkpoint, from a frozen copy
            of the network on the CPU. `load_player` needs the class as `algorithm`.
        settings: Its section's values.
        rules: The run's rules, under which its checkpoints are evaluated.
        rule_sets: All the rules that it trains for: only `rules`, unless the settings have `varied_rules`.
        network: The `torch.nn.Module` to train, on `device`.
        optimizer: Its optimizer. The trainer sets the learning rate before each update, and saves its state. A
            parameter group with a rate of its own keeps that rate's ratio to the optimizer's `lr`.
        opponents: An `OpponentPool`, or a list with one for each other seat, to give to an environment or a `Seating`.
            In them None stands for "learner", which only a `Seating` takes. None if the learner has every seat.
        player: A function that returns the network, as it is now, as a player. Use that until the weights change.
            Playing puts the network in evaluation mode; each update begins in training mode.
            `player(rules)` plays another of the `rule_sets`.
        seed: The seed for its games. Evaluation never uses their dice.
        rng: A NumPy generator. It and torch's are seeded before each update, so that a resumed run is the same.
        threads: How many threads it may use.
        device: The torch device.
    """

    name: ClassVar[str]
    learns: ClassVar[str]
    Settings: ClassVar[type[AlgorithmSettings]]
    observation: str | Observation
    default_network: ClassVar[Any] = None
    player_of: ClassVar[Any] = None
    settings: Any
    rules: Rules
    rule_sets: list[Rules]
    network: torch.nn.Module
    optimizer: torch.optim.Optimizer
    opponents: Any
    player: Callable[..., Any]
    seed: int
    rng: np.random.Generator
    threads: int
    device: torch.device

    @abc.abstractmethod
    def start(self) -> None:
        """Make the optimizer and begin the games."""

    @abc.abstractmethod
    def update(self, done: float) -> Update:
        """Play one rollout and learn from it. `done` is the share of the run's steps that came before, from 0 to 1."""

    @abc.abstractmethod
    def state_dict(self) -> dict[str, np.ndarray]:
        """All that it needs to go on, but for the network and the optimizer: above all, the games under way.

        It is a flat dict of NumPy arrays or numbers, which come back as arrays.
        """

    @abc.abstractmethod
    def load_state_dict(self, arrays: dict[str, np.ndarray]) -> None:
        """Go on from the `arrays` of a `state_dict`. It is called after `start`."""

    def minibatches(self, count: int) -> list[np.ndarray]:
        """The numbers below `count`, shuffled and cut evenly into batches of at most `settings.batch_size`.

        None is left with a single row, which has no variance; so a batch size of 2 can give one batch of 3.
        """
        parts = min(-(-count // self.settings.batch_size), max(1, count // 2))
        return np.array_split(self.rng.permutation(count), parts)


def make_soap(
    params: Iterable[Any], lr: float = 0.003, betas: tuple[float, float] = (0.9, 0.99), eps: float = 1e-9
) -> torch.optim.Optimizer:
    """The torch optimizer SOAP, which is Adam in the eigenbasis of each weight matrix's gradients.

    Our value networks learn from far fewer rolls with it. A parameter's rate rises from zero over its first 50 steps,
    and one without a gradient is left as it is. It needs the `[train]` extra.

    Args:
        params: The parameters, or groups of them, as for any torch optimizer.
        lr: The learning rate.
        betas: The decay of the gradients' mean and of their mean square, as in Adam.
        eps: Added to the divisor, as in Adam.
    """
    require_extra("train", "The optimizer SOAP", "torch")
    from .soap import SOAP

    return SOAP(params, {"lr": lr, "betas": betas, "eps": eps})
