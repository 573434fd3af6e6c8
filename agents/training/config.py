"""Every setting of a training run."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_serializer,
    field_validator,
    model_validator,
)

from aggravation_env import InputError, Rules
from aggravation_env.common.checks import known_keys
from aggravation_env.common.files import require_version
from aggravation_env.common.stored_rules import stored_rules

FORMAT = 1
SELF = "self"
RULE_OPTIONS = tuple(option.name for option in dataclasses.fields(Rules))
_MAX_SAMPLES = 1 << 18
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": None}


def _number(value: Any) -> Any:
    """Counts as people write them: 1e6, "1_000_000". True is not a number."""
    if isinstance(value, bool):
        raise InputError("it should be a number")
    if isinstance(value, str):
        for read in (int, float):
            with contextlib.suppress(ValueError):
                return read(value)
    return value


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _rule_value(value: Any) -> Any:
    if isinstance(value, str):
        value = _WORDS.get(_word(value), _number(value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_").replace(" ", "_")


Count = Annotated[int, BeforeValidator(_number)]
Real = Annotated[float, BeforeValidator(_number)]
Share = Annotated[Real, Field(ge=0, le=1)]
Widths = Annotated[list[Annotated[Count, Field(ge=1, le=2048)]], Field(min_length=1, max_length=8)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known_keys("key", given, cls.model_fields)
        return given


class Rollouts(Section):
    games: Count = Field(default=512, ge=1, le=65_536)
    """Games played side by side."""
    rollout: Count = Field(default=32, ge=1, le=4096)
    """Steps of each game between updates."""
    batch_size: Count = Field(default=2048, ge=2, le=32_768)
    """Steps in each gradient step."""
    learning_rate: Real = Field(default=0.002, gt=0)
    """Adam's rate at the start."""
    final_learning_rate: Real = Field(default=0.00002, ge=0)
    """The rate falls in a straight line to this."""

    @model_validator(mode="after")
    def _fit_in_memory(self) -> Any:
        if not 2 <= self.games * self.rollout <= _MAX_SAMPLES:
            raise InputError(f"games times rollout must be from 2 to {_MAX_SAMPLES:,}")
        return self

    def rate_at(self, done: float) -> float:
        return self.learning_rate + min(done, 1.0) * (self.final_learning_rate - self.learning_rate)


class PPO(Rollouts):
    opponents: dict[str, Annotated[Real, Field(gt=0)]] = Field(default={"expert": 1.0}, min_length=1, max_length=64)
    """Players and their weights; each other seat draws one for each game. "self" is the pool of earlier checkpoints."""
    pool_size: Count = Field(default=4, ge=1, le=16)
    """How many of the latest checkpoints "self" keeps."""
    hidden: Widths = [64, 32]
    """Layers of the network that scores a move."""
    value_hidden: Widths = [64, 32]
    """Layers of the critic."""
    epochs: Count = Field(default=2, ge=1, le=100)
    """Passes over each rollout."""
    gamma: Share = 1.0
    """The discount. Shaping is given it too, and so stays potential-based."""
    gae_lambda: Share = 0.5
    """How far advantages look ahead."""
    clip_range: Real = Field(default=0.2, gt=0)
    """PPO's limit on the change of a probability."""
    entropy: Real = Field(default=0.005, ge=0)
    """The weight of the entropy bonus at the start; it falls to zero."""
    shaping: Real = 0.5
    """The weight of the environment's potential-based reward."""
    skip_forced: bool = True
    """Whether moves without a choice are played for the learner."""

    @field_validator("opponents", mode="before")
    @classmethod
    def _weigh_evenly(cls, given: Any) -> Any:
        names = [given] if isinstance(given, str) else given
        return dict.fromkeys(map(str, names), 1.0) if isinstance(names, list) else given


class TD(Rollouts):
    hidden: Widths = [128, 64]
    """Layers of the value network."""
    trace: Share = 0.7
    """The lambda of TD(lambda)."""
    exploration: Share = 0.02
    """The share of moves that are made at random."""
    average_dice: bool = True
    """Learn from the mean over all six dice, not only the one cast: slower steps, far less noise."""


class Evaluation(Section):
    checkpoints: Count = Field(default=10, ge=1, le=1000)
    """How many checkpoints are saved and evaluated, evenly over the run."""
    opponent: str = "expert"
    """Whom checkpoints play."""
    games: Count = Field(default=4000, ge=1, le=10**7)
    """Games for each checkpoint."""
    final_games: Count = Field(default=20_000, ge=1, le=10**8)
    """Games in the playoff of the three best checkpoints, and in each row of the final report."""
    report: list[str] = Field(default=["random", "expert"], min_length=1, max_length=64)
    """The opponents of the final report."""
    regret: bool = False
    """Also measure each checkpoint's regret by the solved game's exact values."""


class Config(Section):
    format: Count = FORMAT
    """The version of this file's format."""
    algorithm: Annotated[Literal["ppo", "td"], BeforeValidator(_word)] = "ppo"
    """MaskablePPO against opponents, or value learning by self-play."""
    seed: Count = Field(default=0, ge=0, lt=2**63)
    """Fixes the weights, for a given machine and number of threads."""
    steps: Count = Field(default=5_000_000, ge=1, le=10**13)
    """The learner's moves for PPO; rolls for TD. Rounded up to whole rollouts."""
    start_from: str = ""
    """A checkpoint or run folder whose weights to begin with."""
    threads: Count = Field(default=2, ge=1, le=256)
    """For torch, self-play and evaluation."""
    device: Annotated[str, BeforeValidator(_word)] = "cpu"
    """Torch's device for the network being trained."""
    rules: Any = Rules()
    """The options of `Rules`."""
    ppo: PPO = PPO()
    td: TD = TD()
    evaluation: Evaluation = Evaluation()

    @field_validator("format")
    @classmethod
    def _known_format(cls, found: int) -> int:
        require_version(found, FORMAT)
        return found

    @field_validator("rules", mode="before")
    @classmethod
    def _make_rules(cls, given: Any) -> Rules:
        if not isinstance(given, dict):
            raise InputError(f"it should be a table with any of: {', '.join(RULE_OPTIONS)}")
        known_keys("key", given, RULE_OPTIONS)
        return Rules(**{name: _rule_value(value) for name, value in given.items()})

    @field_serializer("rules")
    def _list_rules(self, rules: Rules) -> dict[str, Any]:
        return {name: value for name, value in stored_rules(rules).items() if value is not None}

    def resolved(self) -> dict[str, Any]:
        """Every setting that the run uses."""
        return self.model_dump(exclude={"td" if self.algorithm == "ppo" else "ppo"})
