"""The benchmark's environments leave nothing to choose."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from aggravation_env import TASK_IDS, GameBatch, InputError, Rules, get_task
from aggravation_env.util.seeds import game_seeds
from support import V1, random_legal, same

pytestmark = pytest.mark.xdist_group("solved game")  # so that only one worker solves it

# Results on a task get cited, so none of this may change.
TASKS = {
    "AggravationSolved-v1": ({"players": 2, "marbles": 2}, "perfect", None, "perfect", 0.121141, 0.5),
    "AggravationDuel-v1": ({"players": 2}, "expert", 24_000, "champion-v2", 0.070884, 0.639362),
    "AggravationFour-v1": ({"players": 4}, "expert", 24_000, "champion-v2", 0.010587, 0.361182),
    "AggravationSix-v1": ({"players": 6}, "expert", 24_000, "champion-v2", 0.001302, 0.264678),
    "AggravationTeams-v1": ({"players": 4, "teams": 2}, "expert", 24_000, "champion-v2", 0.145891, 0.60614),
}
DUEL = "AggravationDuel-v1"


def test_the_tasks_are_as_published():
    assert tuple(TASKS) == TASK_IDS
    for task in map(get_task, TASK_IDS):
        rules, *rest = TASKS[task.id]
        assert (task.rules, task.budget, task.evaluation_seeds.start) == (Rules(**rules), 1_048_576, 3 << 62)
        assert [task.opponent, task.games, task.reference, task.random_win_rate, task.reference_win_rate] == rest


@pytest.mark.parametrize("task_id", TASKS)
def test_a_task_plays_v1_on_the_raw_board_and_rewards_only_the_end(task_id):
    rules, opponent, *_ = TASKS[task_id]
    task = gymnasium.make_vec(f"aggravation_env:{task_id}", 16)
    plain = gymnasium.make_vec(V1, 16, opponents=opponent, observation="board", skip_forced=True, **rules)
    found, generator, ends = task.reset(seed=5), np.random.default_rng(0), 0
    assert same(found, plain.reset(seed=5))
    for _ in range(400):
        actions = random_legal(found[-1]["action_mask"], generator)
        found = task.step(actions)
        assert same(found, plain.step(actions))
        assert np.array_equal(found[1] != 0, found[2])
        ends += found[2].sum()
    assert ends >= 16


@pytest.mark.filterwarnings("ignore:An illegal action")
def test_one_environment_passes_gymnasiums_checks_and_survives_copies():
    env = gymnasium.make("AggravationTeams-v1")
    check_env(env.unwrapped, skip_render_check=True)
    remade = [
        gymnasium.make(EnvSpec.from_json(env.spec.to_json())),
        pickle.loads(pickle.dumps(env)),
        copy.deepcopy(env),
    ]
    remade.append(gymnasium.make(gymnasium.make_vec("AggravationTeams-v1", 2, threads=1).envs[0].spec))
    for other in remade:
        assert same(other.reset(seed=1), env.reset(seed=1))
        assert other.unwrapped.task == get_task("teams")
        with pytest.raises(InputError, match="fixes its opponents"):
            other.unwrapped.set_opponents("random")


@pytest.mark.parametrize(
    "option",
    [
        *({"observation": "moves"}, {"opponents": "random"}, {"opponents": ["random"]}, {"shaping": 0.5}, {"seat": 0}),
        *({"skip_forced": False}, {"max_cycles": 9}, {"discount": 0.9}, {"players": 4}, {"shortcuts": False}),
        *({"rules": Rules()}, {"rules": {"players": 3}}, {"task": "four"}),
    ],
    ids=str,
)
def test_a_fixed_option_is_refused(option):
    for make in (gymnasium.make, gymnasium.make_vec):
        with pytest.raises(InputError, match=r"fixes \w+=.*Aggravation-v1"):
            make(DUEL, **option)


def test_options_that_a_wrapper_could_give_are_free():
    options = {"mask_in_observation": True, "illegal_action": "raise", "render_mode": "ansi", "observation": "board"}
    for mode in ("vector_entry_point", "sync"):
        envs = gymnasium.make_vec(DUEL, 2, vectorization_mode=mode, **options)
        assert envs.reset(seed=0)[0]["observation"].shape == (2, 131)
        assert [task.id for task in envs.get_attr("task")] == [DUEL, DUEL]
    with pytest.raises(InputError, match="Did you mean 'threads'"):
        gymnasium.make_vec(DUEL, 2, thread=2)


def test_the_opponents_and_the_opening_cannot_be_changed_later():
    envs, states = gymnasium.make_vec(DUEL, 2), GameBatch(Rules(players=2), 1, seed=0).states
    for change in (
        lambda: envs.set_opponents("random"),
        lambda: envs.set_attr("opponents", "random"),
        lambda: envs.envs[0].set_opponents("random"),
        lambda: envs.reset(options={"states": states}),
        lambda: gymnasium.make(DUEL).reset(options={"states": states}),
    ):
        with pytest.raises(InputError, match=f"{DUEL} (fixes its opponents|begins every game from the opening)"):
            change()
    assert envs.get_attr("opponents") == ("expert", "expert")


def test_no_seed_gives_the_dice_of_the_evaluation():
    kept, envs = get_task(DUEL).evaluation_seeds, gymnasium.make_vec(DUEL, 4)
    lists = [0, None, kept.start, 1], np.full(4, kept.start), range(kept.start - 3, kept.start + 1)
    for seed in (kept[-1], np.uint64(kept.start), *lists):
        with pytest.raises(InputError, match="kept for scoring"):
            envs.reset(seed=seed)
    with pytest.raises(InputError, match="kept for scoring"):
        gymnasium.make(DUEL).reset(seed=kept.start)
    for seed in (kept.start - 1, kept.stop, [0, None, kept.start - 1, 1]):
        envs.reset(seed=seed)
        assert not any(one in kept for one in envs.np_random_seed)
    assert game_seeds(kept.start - 1, 1000)[1:].max() < 2**63 < kept.start
    assert all(len(kept) >= (get_task(task_id).games or 0) for task_id in TASK_IDS)


def test_a_task_has_several_names():
    names = [DUEL, " DUEL ", "aggravationduel-v1", f"aggravation_env:{DUEL}", get_task(DUEL)]
    assert {get_task(name).id for name in names} == {DUEL}
    for name in ("dual", "AggravationDuel-v2", "AggravationDuel"):
        with pytest.raises(InputError, match="Did you mean 'duel'"):
            get_task(name)
    with pytest.raises(InputError, match="Unknown task"):
        get_task(None)
