"""A masked DQN on a task of the benchmark. Usage: python examples/masked_dqn.py [TASK] [SEED] [STEPS]

It is double DQN with a dueling head and n-step returns. The mask counts in three places: when exploring, when acting
greedily, and in the maximum of the target.
"""

import copy
import sys

import gymnasium
import torch
from torch import nn

from aggravation_agents import benchmark
from aggravation_env import get_task

GAMES, MEMORY, BATCH = 256, 2048, 512  # the replay buffer keeps each game's last MEMORY steps
N_STEPS, WARM_UP, TARGET_PERIOD = 3, 50, 25  # in steps of all games at once
LEARNING_RATE, FINAL_EPSILON = 1e-3, 0.05


class QNetwork(nn.Module):
    def __init__(self, inputs, actions):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 1 + actions)
        )

    def forward(self, observations, masks):
        outputs = self.layers(observations.float())
        value, advantages = outputs[:, :1], outputs[:, 1:]
        mean_advantage = (advantages * masks).sum(1, keepdim=True) / masks.sum(1, keepdim=True)
        return (value + advantages - mean_advantage).masked_fill(~masks, -1e9)


class ReplayBuffer:
    """Each array is [step, game, ...], so that the steps after a sampled one are the rows after it."""

    def __init__(self, inputs, actions):
        self.observations = torch.empty(MEMORY, GAMES, inputs, dtype=torch.float16)  # exact for the board's numbers
        self.masks = torch.empty(MEMORY, GAMES, actions, dtype=torch.bool)
        self.actions = torch.empty(MEMORY, GAMES, dtype=torch.int64)
        self.rewards, self.ended = torch.empty(MEMORY, GAMES), torch.empty(MEMORY, GAMES, dtype=torch.bool)
        self.steps = 0

    def add(self, *step):
        arrays = self.observations, self.masks, self.actions, self.rewards, self.ended
        for array, values in zip(arrays, step, strict=True):
            array[self.steps % MEMORY] = torch.as_tensor(values)
        self.steps += 1

    def sample(self):
        """Rows [N_STEPS + 1, BATCH] that follow each other, and the game of each column."""
        first = torch.randint(max(0, self.steps - MEMORY), self.steps - N_STEPS, (BATCH,))
        return (first + torch.arange(N_STEPS + 1)[:, None]) % MEMORY, torch.randint(GAMES, (BATCH,))


def td_loss(network, target_network, buffer):
    rows, games = buffer.sample()
    with torch.no_grad():
        later = buffer.observations[rows[-1], games], buffer.masks[rows[-1], games]
        returns = target_network(*later).gather(1, network(*later).argmax(1, keepdim=True))[:, 0]
        for row in rows[:-1].flip(0):  # no discount: the aim is to win, however long it takes
            returns = buffer.rewards[row, games] + ~buffer.ended[row, games] * returns
    values = network(buffer.observations[rows[0], games], buffer.masks[rows[0], games])
    return (values.gather(1, buffer.actions[rows[0], games][:, None])[:, 0] - returns).square().mean()


def learn(task_id, seed, steps):
    """Yields the steps so far and the network: first untrained, and then after each update."""
    torch.manual_seed(seed)
    envs = gymnasium.make_vec(task_id, GAMES, autoreset_mode="same_step")
    sizes = envs.single_observation_space.shape[0], int(envs.single_action_space.n)
    network, buffer = QNetwork(*sizes), ReplayBuffer(*sizes)
    target_network, optimizer = copy.deepcopy(network), torch.optim.Adam(network.parameters())
    observations, info = envs.reset(seed=range(seed * GAMES, (seed + 1) * GAMES))  # the published baseline's dice
    yield 0, network
    for step in range(steps // GAMES):
        done, masks = step * GAMES / steps, torch.from_numpy(info["action_mask"]).bool()
        with torch.no_grad():
            greedy = network(torch.from_numpy(observations), masks).argmax(1)
        explores = torch.rand(GAMES) < max(FINAL_EPSILON, 1 - 10 * done)
        actions = torch.where(explores, torch.multinomial(masks.float(), 1)[:, 0], greedy)
        next_observations, rewards, terminated, _, info = envs.step(actions.numpy())
        buffer.add(observations, masks, actions, rewards, terminated)
        observations = next_observations
        if step >= WARM_UP:
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - done)
            optimizer.zero_grad()
            td_loss(network, target_network, buffer).backward()
            optimizer.step()
        if step % TARGET_PERIOD == 0:
            target_network.load_state_dict(network.state_dict())
        yield (step + 1) * GAMES, network


if __name__ == "__main__":
    task = get_task(sys.argv[1] if sys.argv[1:] else "duel")
    seed = int(sys.argv[2]) if sys.argv[2:] else 0
    *_, (steps, network) = learn(task.id, seed, int(sys.argv[3]) if sys.argv[3:] else task.budget)
    result = benchmark(task, network)
    low, high = result.interval
    print(f"Score on {task.id} after {steps:,} steps: {result.score:.3f} ({low:.3f} to {high:.3f})")
