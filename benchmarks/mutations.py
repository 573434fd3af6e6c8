"""Break the trainer on purpose, one line at a time, in a copy. The tests of the learning rules must notice each."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
PPO, TD, LEARNER = "training/algorithms/ppo.py", "training/algorithms/td.py", "training/learner.py"
MUTATIONS = {
    "the lambda-return's sign is flipped": (TD, "returns[step] += trace", "returns[step] -= trace"),
    "the trace runs on into the next game": (TD, "(winners < 0) & (", "("),
    "the trace runs on after exploring": (TD, " & (played == usual[cast])", ""),
    "the dice are not averaged": (TD, 'np.einsum("gds->gs", best_values) / best_values.shape[1]', "best_values[:, 0]"),
    "targets do not begin with the side to roll": (TD, " + positions.player)", " + 0 * positions.player)"),
    "the pool never updates": (LEARNER, "        self._fill_pool(self._earlier)\n", ""),
    "the pool keeps the oldest": (LEARNER, "[-len(self._pool) :]", "[: len(self._pool)]"),
    "the learning rate does not fall": (LEARNER, "settings.learning_rate + done *", "settings.learning_rate + 0 *"),
    "SB3 is not told the learning rate": (PPO, "lambda _: self.learning_rate", "settings.learning_rate"),
    "the entropy bonus does not fall": (PPO, "entropy * (1 - done)", "entropy"),
    "the entropy's sign is flipped": (PPO, "entropy = -(log_chances", "entropy = (log_chances"),
    "illegal actions are not masked": (PPO, "logits.T.contiguous(), _NEVER)", "logits.T.contiguous(), 0.0)"),
    "actions are not sampled": (PPO, "torch.rand_like(bounds[-1])", "0.5"),
    "advantages ignore lambda": (PPO, "gae_lambda=settings.gae_lambda,", ""),
    "advantages run on into the next game": (PPO, "actions, rewards, starts\n", "actions, rewards, 0\n"),
    "shaping is not given the discount": (PPO, ', "discount": settings.gamma', ""),
    "a user's reward is not passed on": (PPO, ', "reward": settings.reward', ""),
    "losers get no last reward": (PPO, "earned += step.rewards", "earned += step.rewards.clip(0)"),
    "a seat is paid only on its own moves": (
        PPO,
        "is_open = earned[seats],",
        "is_open = step.rewards[seats],",
    ),
    "a seat's trace runs on into the next game": (PPO, " = next_advantage[step.ended] = 0", " = 0"),
    "open moves lose what they have earned": (PPO, "= earned[is_open]", "= 0"),
    "open moves are dropped": (PPO, "self.ppo.settings, [self.open], 0", "self.ppo.settings, [self.step()], 0"),
    "the opponents' moves are learned from": (PPO, "self.seating.yours[", "(self.seating.yours | True)["),
    "TD backs up the best move for an opponent": (TD, "usual[found.parent[theirs]], explores = theirs,", "explores ="),
    "TD explores for an opponent": (TD, "explores & is_own", "explores"),
    "TD learns the opponents' sides too": (TD, "returns, np.nan)", "returns, returns)"),
    "a reply is played by a softmax": ("training/networks/blueprint.py", "IS_REPLY: self.is_reply", "IS_REPLY: False"),
    "a coalition takes the move that is best for its victim": (TD, "np.minimum.reduceat", "np.maximum.reduceat"),
    "a coalition learns its own sides": (TD, "victim = ~learns, learns", "victim = learns, learns"),
    "a coalition is against side 0": (TD, "learns.argmin(axis=1)", "0 * learns.argmin(axis=1)"),
    "minibatches are not shuffled": ("training/algorithm.py", "self.rng.permutation(count)", "np.arange(count)"),
}


def first_failure(file, old, new):
    with tempfile.TemporaryDirectory() as folder:
        package = Path(shutil.copytree(ROOT / "agents", Path(folder, "aggravation_agents")))
        shutil.copytree(ROOT / "configs", package / "configs")
        text = (package / file).read_text()
        assert text.count(old) == 1, (file, old)
        (package / file).write_text(text.replace(old, new))
        command = [sys.executable, "-m", "pytest", "-qx", "tests/agents/training/test_learning_maths.py"]
        done = subprocess.run(
            command, cwd=ROOT, env={**os.environ, "PYTHONPATH": folder}, capture_output=True, text=True
        )
    assert done.returncode in (0, 1), done.stdout
    return next(iter(re.findall(r"^FAILED \S+::(\w+)", done.stdout, re.MULTILINE)), None)


if __name__ == "__main__":
    assert first_failure(TD, "class TD(", "class TD(") is None, "The tests must pass when nothing is broken."
    missed = 0
    for name, mutation in MUTATIONS.items():
        test = first_failure(*mutation)
        missed += test is None
        print(f"{name}: {test or 'NOT NOTICED'}", flush=True)
    sys.exit(missed)
