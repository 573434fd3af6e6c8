"""Stable-Baselines3's MaskablePPO on the native vector environment, one rollout at a time.

SB3 collects, estimates advantages and optimizes. It is given a policy, a buffer, an environment and a logger.
Where the learner has several seats of a game, `SharedGames` collects and estimates, and SB3 only optimizes.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer, MaskableRolloutBufferSamples
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnvWrapper
from torch import Tensor

from aggravation_agents import Algorithm, PolicySettings, RewardSettings, Update, make_sb3_env
from aggravation_env import GameBatch, Seating, States

_NEVER = -1e9  # the logit of an illegal action
_LOGGED = {  # our name for each of SB3's
    "loss": "loss",
    "policy_loss": "policy_gradient_loss",
    "value_loss": "value_loss",
    "kl": "approx_kl",
    "clip_fraction": "clip_fraction",
    "explained_variance": "explained_variance",
}
_OPEN_MOVES = [  # how a `Step` is saved
    f"open.{name}"
    for name in ("marbles", "player", "roll", "games", "actions", "log_chances", "values", "rewards", "ended")
]


class PPOSettings(PolicySettings, RewardSettings):
    epochs: int = Field(default=2, ge=1, le=100)
    """Passes over each rollout."""
    gamma: float = Field(default=1.0, ge=0, le=1)
    """The discount. Shaping is given it too, and so stays potential-based."""
    gae_lambda: float = Field(default=0.5, ge=0, le=1)
    """How far advantages look ahead."""
    clip_range: float = Field(default=0.2, gt=0)
    """PPO's limit on the change of a probability."""
    entropy: float = Field(default=0.005, ge=0)
    """The weight of the entropy bonus at the start; it falls to zero."""
    shaping: float = 0.5
    """The weight of the environment's potential-based reward."""
    skip_forced: bool = True
    """Whether moves without a choice are played for the learner."""


class Policy(MaskableActorCriticPolicy):
    """Any module from observations to logits and values, with the illegal actions masked."""

    def __init__(self, observations: Any, actions: Any, schedule: Any, network: torch.nn.Module) -> None:
        super().__init__(observations, actions, schedule, net_arch=[], ortho_init=False)  # its layers are never used
        self.network = network
        fused = torch.__version__ >= "2.4"  # the faster Adam, which earlier releases lack on the CPU
        self.optimizer = torch.optim.Adam(network.parameters(), eps=1e-5, fused=fused)

    def judge(self, observations: Any, masks: Any) -> tuple[Tensor, Tensor]:
        """Log-probabilities [action, row], which is the quick way round for a softmax, and values."""
        logits, values = self.network(observations)
        legal = torch.as_tensor(masks, device=logits.device).reshape(logits.shape).T.contiguous()
        return torch.where(legal, logits.T.contiguous(), _NEVER).log_softmax(0), values

    def forward(self, obs: Any, deterministic: bool = False, action_masks: Any = None) -> tuple[Tensor, Tensor, Tensor]:
        log_chances, values = self.judge(obs, action_masks)
        bounds = log_chances.softmax(0).cumsum(0)  # unlike exp, softmax is quick on very negative numbers
        actions = (bounds <= torch.rand_like(bounds[-1]) * bounds[-1]).sum(0)
        return actions, values, log_chances.gather(0, actions[None])[0]

    def evaluate_actions(self, obs: Any, actions: Tensor, action_masks: Any = None) -> tuple[Tensor, Tensor, Tensor]:
        log_chances, values = self.judge(obs, action_masks)
        entropy = -(log_chances.softmax(0) * log_chances).sum(0)
        return values, log_chances.gather(0, actions[None])[0], entropy

    def predict_values(self, obs: Any) -> Tensor:
        return self.network(obs)[1]


class Buffer(MaskableRolloutBuffer):
    """SB3's buffer without its copies: it keeps its memory, and gathers each minibatch straight from it."""

    def __init__(self, *args: Any, minibatches: Callable[[int], list[np.ndarray]], **kwargs: Any) -> None:
        self.minibatches, self.has_memory = minibatches, False
        super().__init__(*args, **kwargs)
        self.action_masks, self.has_memory = self.action_masks.astype(bool), True

    def reset(self) -> None:
        if not self.has_memory:
            super().reset()
        self.pos, self.full = 0, False

    def add(self, *step: Any, action_masks: Any = None, **_: Any) -> None:
        observations, actions, rewards, starts, values, log_chances = step
        at, self.pos, self.full = self.pos, self.pos + 1, self.pos + 1 == self.buffer_size
        torch.from_numpy(self.observations[at]).copy_(torch.from_numpy(observations))  # on all of torch's threads
        self.actions[at], self.rewards[at], self.episode_starts[at] = actions, rewards, starts
        self.values[at], self.log_probs[at] = values.cpu().numpy(), log_chances.cpu().numpy()
        self.action_masks[at] = action_masks

    def get(self, batch_size: int | None = None) -> Generator[MaskableRolloutBufferSamples, None, None]:  # type: ignore[override]
        arrays = self.observations, self.actions, self.values, self.log_probs, self.advantages, self.returns
        steps = [torch.from_numpy(array).flatten(0, 1) for array in (*arrays, self.action_masks)]
        for rows in map(torch.from_numpy, self.minibatches(self.buffer_size * self.n_envs)):
            yield MaskableRolloutBufferSamples(*(column.index_select(0, rows).to(self.device) for column in steps))


class Games(VecEnvWrapper):
    """The environment as `learn` finds it: `reset` gives the games as they stand, so that saved ones go on."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.native, self.observations, self.won = env.native, env.reset(), list[bool]()

    def reset(self) -> Any:
        return self.observations

    def step_wait(self) -> Any:
        self.observations, rewards, done, infos = self.venv.step_wait()
        self.won += [infos[row]["is_success"] for row in np.flatnonzero(done)]
        return self.observations, rewards, done, infos

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        return [self.venv.env_method(method_name, *args, **kwargs)]  # one block, as SB3 would stack masks row by row

    def state_dict(self) -> dict[str, np.ndarray]:
        return self.native.state_dict()

    def load_state_dict(self, arrays: dict[str, np.ndarray]) -> None:
        self.observations = self.native.load_state_dict(arrays)


class Step(NamedTuple):
    """One step of a batch: the m moves that the learner made in it, and what became of all the games."""

    states: States  # [m]
    games: np.ndarray  # [m]: in which games
    actions: np.ndarray  # [m]
    log_chances: np.ndarray  # [m]
    values: np.ndarray  # [m]
    rewards: np.ndarray  # [game, player]
    ended: np.ndarray  # [game]


def along_each_seat(steps: list[Step], gamma: float, trace: float) -> list[np.ndarray]:
    """Each move's advantage, what its seat earned up to its next move or the game's end, and whether it is still open.

    A seat's latest move in a game under way is open. Its value stands for the rest, so its advantage is zero.
    """
    # Going back in time, for each game and seat: its rewards up to its next move, that move's value, and its advantage.
    earned, next_value, next_advantage = np.zeros((3, *steps[0].rewards.shape))
    has_next, found = np.zeros(earned.shape, bool), []
    for step in reversed(steps):
        earned[step.ended] = next_value[step.ended] = next_advantage[step.ended] = 0
        has_next[step.ended] = True
        earned += step.rewards
        seats = step.games, step.states.player
        rewards, is_open = earned[seats], ~has_next[seats]
        returns = rewards + gamma * (next_value[seats] + trace * next_advantage[seats])
        advantages = np.where(is_open, 0, returns - step.values)
        earned[seats], next_value[seats], next_advantage[seats], has_next[seats] = 0, step.values, advantages, True
        found.append((advantages, rewards, is_open))
    return [np.concatenate(column) for column in zip(*reversed(found), strict=True)]


class SharedGames:
    """Games in which the learner has several seats. It is also the buffer from which SB3 learns.

    The moves that are open when a rollout ends are kept, and are learned from once they are complete.
    """

    def __init__(self, ppo: PPO, batch: GameBatch) -> None:
        self.ppo, self.batch, self.seating = ppo, batch, Seating(batch, ppo.opponents)
        whole, real = np.zeros(0, np.int64), np.zeros(0, np.float32)
        rewards, ended = np.zeros((len(batch), batch.rules.players)), np.zeros(len(batch), bool)
        self.open = Step(batch.states[:0], whole, whole, real, real, rewards, ended)

    @torch.no_grad()
    def step(self) -> Step:
        actions, states = self.seating.act(), self.batch.states
        games = np.flatnonzero(self.seating.yours[np.arange(len(states)), states.player])
        states, log_chances, values = states[games], np.zeros(0, np.float32), np.zeros(0, np.float32)
        if len(games):
            found = self.ppo.model.policy(self.observe(states), action_masks=states.action_masks().view(bool))
            actions[games], values, log_chances = (tensor.cpu().numpy() for tensor in found)
        played = self.batch.play(actions)
        return Step(states, games, actions[games], log_chances, values, played.rewards, played.terminated)

    def observe(self, states: States) -> Tensor:
        return torch.from_numpy(states.observe(self.ppo.observation)).to(self.ppo.device)

    def collect(self) -> int:
        """Play until the learner has made a rollout's moves, and two are complete. Returns how many it has made."""
        settings, steps, made, is_open = self.ppo.settings, [self.open], 0, np.zeros(0, bool)
        self.ppo.model.policy.set_training_mode(False)
        while np.count_nonzero(~is_open) < 2:
            steps.append(self.step())
            if (made := made + len(steps[-1].games)) >= settings.games * settings.rollout:
                advantages, earned, is_open = along_each_seat(steps, settings.gamma, settings.gae_lambda)
        states = States.concatenate(step.states for step in steps)
        columns = [np.concatenate(column) for column in zip(*(step[1:5] for step in steps), strict=True)]
        games, rewards = columns[0][is_open], np.zeros_like(self.open.rewards)
        rewards[games, states.player[is_open]] = earned[is_open]
        self.open = Step(states[is_open], *(column[is_open] for column in columns), rewards, self.open.ended)  # type: ignore[call-arg]
        _, self.actions, self.log_chances, self.values = (column[~is_open] for column in columns)
        self.states, self.advantages = states[~is_open], advantages[~is_open].astype(np.float32)
        self.returns = self.advantages + self.values
        return made

    def get(self, batch_size: int | None = None) -> Generator[MaskableRolloutBufferSamples, None, None]:
        arrays = self.actions, self.values, self.log_chances, self.advantages, self.returns
        for rows in self.ppo.minibatches(len(self.states)):
            states = self.states[rows]
            columns = [*(array[rows] for array in arrays), states.action_masks().view(bool)]
            tensors = (torch.from_numpy(column).to(self.ppo.device) for column in columns)
            yield MaskableRolloutBufferSamples(self.observe(states), *tensors)

    def state_dict(self) -> dict[str, np.ndarray]:
        states, *others = self.open
        kept = zip(_OPEN_MOVES, [states.marbles.astype(np.uint8), states.player, states.roll, *others], strict=True)
        return self.batch.state_dict() | dict(kept)

    def load_state_dict(self, arrays: dict[str, np.ndarray]) -> None:
        marbles, player, roll, *others = (arrays[name] for name in _OPEN_MOVES)
        self.open = Step(States.from_arrays(self.batch.rules, marbles, player, roll), *others)
        self.batch.load_state_dict({name: array for name, array in arrays.items() if name not in _OPEN_MOVES})


class PPO(Algorithm):
    name, learns, Settings, observation = "ppo", "policy", PPOSettings, "moves"

    def start(self) -> None:
        settings, seeds = self.settings, range(self.seed, self.seed + self.settings.games)
        options = {"skip_forced": settings.skip_forced, "shaping": settings.shaping, "discount": settings.gamma}
        options |= {"rules": self.rules, "reward": settings.reward}
        self.games: Any
        if settings.shares_seats:
            self.games = SharedGames(self, GameBatch(size=settings.games, seed=seeds, **options))
            env: Any = make_sb3_env(2, rules=self.rules, observation=self.observation)  # SB3 only reads its spaces
        else:
            options |= {"observation": self.observation, "opponents": self.opponents}
            self.games = env = Games(make_sb3_env(settings.games, seed=seeds, **options))
        self.learning_rate = settings.learning_rate
        self.model = MaskablePPO(
            Policy,
            env,
            learning_rate=lambda _: self.learning_rate,
            n_steps=settings.rollout,
            batch_size=settings.batch_size,
            n_epochs=settings.epochs,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip_range,
            rollout_buffer_class=Buffer,
            rollout_buffer_kwargs={"minibatches": self.minibatches},
            policy_kwargs={"network": self.network},
            device=self.device,
        )
        self.model.set_logger(Logger(None, []))
        if settings.shares_seats:
            self.model.rollout_buffer = self.games
        self.optimizer = self.model.policy.optimizer
        # Otherwise each `learn` makes its own, which holds observations in a reference cycle.
        self.callback = CallbackList([])

    def update(self, done: float) -> Update:
        self.learning_rate = self.optimizer.param_groups[0]["lr"]
        self.model.ent_coef = self.settings.entropy * (1 - done)
        if self.settings.shares_seats:
            steps, won = self.games.collect(), None
            self.model.train()
        else:
            steps, won = self.settings.games * self.settings.rollout, list[bool]()
            self.games.won = won
            self.model.learn(steps, self.callback, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        logged = self.model.logger.name_to_value
        metrics = {ours: logged[f"train/{theirs}"] for ours, theirs in _LOGGED.items()}
        return Update(steps, {**metrics, "entropy": -logged["train/entropy_loss"]}, won)

    def state_dict(self) -> dict[str, np.ndarray]:
        return self.games.state_dict()

    def load_state_dict(self, arrays: dict[str, np.ndarray]) -> None:
        self.games.load_state_dict(arrays)
