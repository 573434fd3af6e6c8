"""TorchRL's PPO, by self-play. Usage: python examples/torchrl_ppo.py [STEPS]"""

import sys

import torch
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value.functional import generalized_advantage_estimate

from aggravation_agents import evaluate, make_torchrl_env
from aggravation_env import Rules

BATCH, ACTIONS, FEATURES = 1000, 20, 16
SEEN, MASK, ACTION = (
    ("players", "observation", "observation"),
    ("players", "action_mask"),
    ("players", "action"),
)
LOGITS, LOG_PROB, VALUE = ("players", "logits"), ("players", "action_log_prob"), ("players", "value")
torch.manual_seed(0)
env = make_torchrl_env(players=2, skip_forced=True, shaping=1.0)


class ScoreMoves(nn.Sequential):
    """The observation ends with the features of each action. One small network scores them all."""

    def forward(self, observations):
        return super().forward(observations[..., -ACTIONS * FEATURES :].unflatten(-1, (ACTIONS, FEATURES)))[..., 0]


scorer = ScoreMoves(nn.Linear(FEATURES, 32), nn.ReLU(), nn.Linear(32, 1))
values = nn.Sequential(nn.Linear(env.observation_spec[SEEN].shape[-1], 64), nn.Tanh(), nn.Linear(64, 1))
actor = ProbabilisticActor(
    TensorDictModule(scorer, [SEEN], [LOGITS]),
    in_keys={"logits": LOGITS, "mask": MASK},
    out_keys=[ACTION],
    distribution_class=MaskedCategorical,
    return_log_prob=True,
    log_prob_key=LOG_PROB,
)
loss = ClipPPOLoss(actor, TensorDictModule(values, [SEEN], [VALUE]), normalize_advantage=True)
loss.set_keys(
    action=ACTION,
    sample_log_prob=LOG_PROB,
    value=VALUE,
    advantage=("players", "advantage"),
    value_target=("players", "target"),
)
optimizer = torch.optim.Adam(loss.parameters(), lr=3e-3)


@torch.no_grad()
def collect():
    """Every seat has an observation and a reward at every step, so each gets its own return."""
    steps = env.rollout(BATCH, actor, break_when_any_done=False)
    after = steps["next", "players"]
    steps["players", "advantage"], steps["players", "target"] = generalized_advantage_estimate(
        1.0, 0.9, values(steps[SEEN]), values(steps["next"][SEEN]), after["reward"], after["done"], time_dim=0
    )
    return steps["players"][steps["players", "mask"]]  # but only those who moved learn from a step


def act(observations, masks):
    return scorer(torch.as_tensor(observations)).masked_fill(torch.as_tensor(masks) == 0, -1e4).argmax(1).numpy()


if __name__ == "__main__":
    env.set_seed(0)
    for _ in range(0, int(sys.argv[1]) if sys.argv[1:] else 15_000, BATCH):
        moves = collect()
        for rows in torch.cat([torch.randperm(BATCH) for _ in range(4)]).split(250):
            losses = loss(moves[rows].empty().set("players", moves[rows]))
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
            optimizer.step()
    result = evaluate("__main__:act", "random", Rules(players=2), games=2000, luck=None)
    print("Against random:", result.games, "games,", result.win_rate, result.interval)
