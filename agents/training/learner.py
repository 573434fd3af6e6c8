"""What the training loop needs of an algorithm, and what both algorithms share."""

from __future__ import annotations

import abc
import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from aggravation_env import InputError
from aggravation_env.common.checkpoint import Checkpoint, Layer
from aggravation_env.common.tensor_file import Tensors

from ..errors import DivergedError
from ..seeds import Purpose, derive_seed
from .config import Config

_GAMES = "resume.games."


class MLP(nn.ModuleList):
    """Linear layers with ReLU between them. They are numbered as checkpoints number them."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__(nn.Linear(inputs, outputs) for inputs, outputs in itertools.pairwise(widths))
        with torch.no_grad():
            self[-1].get_parameter("weight").mul_(0.1)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        for index, layer in enumerate(self):
            rows = layer(rows.relu_() if index else rows)
        return rows

    def arrays(self) -> list[Layer]:
        return [(_array(layer.get_parameter("weight")), _array(layer.get_parameter("bias"))) for layer in self]


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


class Learner(abc.ABC):
    """An algorithm's whole state. After `restore`, it goes on exactly as if it had never stopped."""

    kind: str
    networks: nn.ModuleDict
    optimizer: torch.optim.Optimizer

    def __init__(self, config: Config) -> None:
        self.config, self.steps = config, 0
        self.device = checked_device(config.device)
        torch.set_num_threads(config.threads)
        self._reseed()

    @abc.abstractmethod
    def _save_games(self) -> Tensors:
        """The `state_dict` of the games under way."""

    @abc.abstractmethod
    def _load_games(self, arrays: Tensors) -> None:
        """Go on with saved games."""

    @abc.abstractmethod
    def _learn(self, done: float) -> tuple[int, float]:
        """One rollout and its updates, `done` of the way through the run. Returns the steps and the loss."""

    def on_checkpoint(self) -> None:  # noqa: B027  (optional)
        """Called before each checkpoint of the history is saved."""

    def _reseed(self) -> None:
        seed = derive_seed(self.config.seed, Purpose.LEARNING, self.steps)
        torch.manual_seed(seed)
        np.random.seed(seed % 2**32)  # SB3 shuffles with NumPy's global generator

    def iterate(self) -> float:
        self._reseed()
        steps, loss = self._learn(self.steps / self.config.steps)
        if not np.isfinite(loss) or not all(weight.isfinite().all() for weight in self.networks.parameters()):
            raise DivergedError(
                f"The loss or the weights are not finite after {self.steps:,} steps. The last good "
                "checkpoint is kept. Start a new run with a lower learning_rate."
            )
        self.steps += steps
        return loss

    def checkpoint(self) -> Checkpoint:
        weights = {name: _array(tensor) for name, tensor in self.networks.state_dict().items()}
        return Checkpoint(self.kind, self.config.rules, weights, self.steps, self.config.resolved())

    def load_weights(self, checkpoint: Checkpoint) -> None:
        own = self.networks.state_dict()
        found = {name: tensor for name, tensor in checkpoint.tensors.items() if not name.startswith("resume.")}
        if checkpoint.kind != self.kind or _shapes(found) != _shapes(own):
            made_by = str(checkpoint.config.get("algorithm"))
            layers = {key: value for key, value in checkpoint.config.get(made_by, {}).items() if "hidden" in key}
            raise InputError(
                f"The checkpoint's network does not fit this config. It was made by {made_by} with {layers}."
            )
        self.networks.load_state_dict({name: torch.tensor(tensor) for name, tensor in found.items()})

    def state(self) -> Tensors:
        """All but the weights."""
        state = {_GAMES + name: array for name, array in self._save_games().items()}
        for index, moments in self.optimizer.state_dict()["state"].items():
            state.update({f"resume.optimizer.{index}.{name}": _array(value) for name, value in moments.items()})
        return state

    def restore(self, checkpoint: Checkpoint) -> None:
        self.load_weights(checkpoint)
        self.steps = checkpoint.steps
        tensors = checkpoint.tensors
        self._load_games({key.removeprefix(_GAMES): tensors[key] for key in tensors if key.startswith(_GAMES)})
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in checkpoint.tensors.items():
            if key.startswith("resume.optimizer."):
                index, name = key.split(".")[2:]
                moments.setdefault(int(index), {})[name] = torch.tensor(value)
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})


def _shapes(tensors: dict) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}


def checked_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except Exception as error:  # torch raises a different kind for each missing backend
        raise InputError(f'device = "{name}" is not available here ({str(error)[:200]}). Use "cpu".') from None
    return torch.device(name)
