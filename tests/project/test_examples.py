"""The examples that are written on the public API learn or search well, even in a short run."""

import re

import pytest

from support import run_example

# Each example's argument, and a floor for the low end of its interval, in percent. Random play wins about 7% against
# expert. A floor is well under what the short run reaches, and well over what it does untrained or with a sign flipped.
SHORT_RUNS = {
    "afterstate_td": (150_000, 45),
    "mcts": (40, 30),
    "jax_search": (100, 35),
    "self_play_ppo": (512, 42),
    "imitate_champion": (10_000, 45),
}
LINE = re.compile(r"Against expert: [\d,]+ games, ([\d.]+)% \(([\d.]+)% to ([\d.]+)%\)\n")


@pytest.mark.parametrize("name", SHORT_RUNS)
def test_a_short_run_is_far_better_than_chance(name):
    work, floor = SHORT_RUNS[name]
    printed, _ = run_example(name, work)
    line = LINE.fullmatch(printed)
    assert line, printed
    win_rate, low, high = map(float, line.groups())
    assert floor < low <= win_rate <= high


def test_alphazero_comes_near_perfect_play_with_one_marble():
    printed, found = run_example("alphazero", 200_000, 1)
    assert found["exact"].mean_regret < 0.004 and f"{found['exact'].win_rate:.2%}" in printed
    assert found["run"].metrics[0]["high"] < found["run"].metrics[-1]["low"]


def test_the_optuna_search_prunes_trials_and_finds_a_good_one():
    printed, search = run_example("optuna_search", 5, 16384)
    assert any(max(trial.intermediate_values) < 16384 for trial in search["pruned"])
    assert float(LINE.search(printed)[2]) > 25
