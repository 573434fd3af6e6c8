import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor, VecNormalize

from aggravation_agents import evaluate, make_sb3_env
from aggravation_env import InputError, Rules
from support import V1, first_legal, same

TWO = Rules(players=2)


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.mark.filterwarnings("ignore:An illegal action")
@pytest.mark.parametrize("options", [{}, {"mask_in_observation": True}])
def test_sb3s_check(options):
    check_env(gymnasium.make(V1, **options).unwrapped)


def test_stock_maskable_ppo_learns_with_no_wrapper(tmp_path):
    env = gymnasium.make(V1, players=2, skip_forced=True, shaping=1.0)
    quick = {"n_steps": 512, "batch_size": 256, "n_epochs": 5, "learning_rate": 2e-3, "gae_lambda": 0.8}
    MaskablePPO("MlpPolicy", env, seed=0, **quick).learn(5120).save(tmp_path / "model.zip")
    env.close()
    assert evaluate(tmp_path / "model.zip", "random", TWO, 1000, luck=None).interval[0] > 0.6


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_stock_maskable_ppo_finds_the_masks_in_sb3s_workers():
    options = {"players": 2, "marbles": 1, "illegal_action": "raise"}
    workers = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}  # others import torch again
    env = make_vec_env(V1, 2, 0, env_kwargs=options, **workers)
    model = MaskablePPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(128)
    env.close()
    assert {episode["r"] for episode in model.ep_info_buffer} == {1, -1}


def both(name=V1, size=5, **options):
    ours = make_sb3_env(size, seed=range(3, 3 + size), env_id=name, **options)
    return ours, make_vec_env(name, size, 3, env_kwargs=options)


def timeless(infos):
    return [info | {"episode": info["episode"] | {"t": 0}} if "episode" in info else info for info in infos]


def step_both(ours, theirs, wrong=False):
    masks = ours.env_method("action_masks")
    assert np.array_equal(masks, theirs.env_method("action_masks"))
    actions = np.where(wrong, 3, first_legal(masks))
    (*step, infos), (*expected, expected_infos) = ours.step(actions), theirs.step(actions)
    assert same(step, expected)
    assert [array.dtype for array in step[1:]] == [array.dtype for array in expected[1:]]
    assert same(timeless(infos), timeless(expected_infos))
    assert same(ours.reset_infos, theirs.reset_infos)
    return infos


@pytest.mark.filterwarnings("ignore:An illegal action")
@pytest.mark.parametrize(
    "options", [{"max_cycles": 14, "shaping": 0.5}, {"max_episode_steps": 9, "mask_in_observation": True}], ids=str
)
def test_the_adapter_steps_as_sb3s_own(options):
    ours, theirs = both(V1, marbles=1, observation="holes", **options)
    endings = set()
    for _ in range(2):
        assert same(ours.reset(), theirs.reset())
        assert same(ours.reset_infos, theirs.reset_infos)
        for step in range(60):
            infos = step_both(ours, theirs, wrong=np.arange(5) == step % 40)
            endings |= {(info["TimeLimit.truncated"], info["illegal_action"]) for info in infos if "episode" in info}
    assert endings == {(True, False), (False, False), (False, True)}
    for method in ("get_episode_rewards", "get_episode_lengths", "get_total_steps"):
        assert np.allclose(*(np.hstack(env.env_method(method, indices=[0, 4])) for env in (ours, theirs)))
    assert len(ours.env_method("get_episode_times")[2]) == len(theirs.get_attr("episode_times")[2]) > 0


def test_the_adapter_tells_of_illegal_actions_in_games_that_go_on():
    ours, theirs = both(illegal_action="random")
    assert same(ours.reset(), theirs.reset())
    infos = step_both(ours, theirs, wrong=np.arange(5) == 2)
    assert [info["illegal_action"] for info in infos] == [False, False, True, False, False]


def test_the_adapter_answers_as_sb3s_own():
    ours, theirs = both(size=3, players=2, max_episode_steps=30)
    assert (ours.metadata, ours.render_mode) == (theirs.metadata, theirs.render_mode)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.action_space.sample() == theirs.action_space.sample()
    assert same(ours.reset(), theirs.reset())
    step_both(ours, theirs)
    assert same(ours.get_images(), theirs.get_images())
    assert same(ours.render(), theirs.render())
    for indices in (None, 1, [2, 0], [-1]):
        for name in ("action_space", "observation_space", "render_mode", "rules", "opponents", "total_steps"):
            assert ours.get_attr(name, indices) == theirs.get_attr(name, indices), name
        for method in ("action_masks", "render"):
            assert same(*(list(env.env_method(method, indices=indices)) for env in (ours, theirs)))
        for wrapper in (Monitor, gymnasium.Wrapper, gymnasium.wrappers.TimeLimit, gymnasium.wrappers.ClipReward):
            assert ours.env_is_wrapped(wrapper, indices) == theirs.env_is_wrapped(wrapper, indices), wrapper
    for env in (ours, theirs):
        env.set_attr("label", "mine", 1)
        assert (env.get_attr("label", 1), env.get_attr("spec")[0].id) == (["mine"], "Aggravation-v1")
        assert [game.player for game in env.get_attr("game")] == [info["seat"] for info in env.reset_infos]
        for missing in (lambda: env.get_attr("label"), lambda: env.env_method("missing")):  # noqa: B023
            with pytest.raises(AttributeError):
                missing()
        with pytest.raises(IndexError):
            env.get_attr("rules", 3)
    with pytest.raises(InputError, match="shaping is fixed"):
        ours.set_attr("shaping", 1)


@pytest.mark.parametrize("first", [True, False])
def test_each_game_can_have_reset_options_of_its_own(first):
    envs = both(size=3, players=2, marbles=1)
    at = [{"position": {"marbles": [[hole], [30]], "player": 0, "roll": 2}} for hole in (7, 9)]
    for env in envs:
        first or env.reset()
        env.set_options([at[0], {}, at[1]])
    for _ in range(2):  # the options hold for one reset
        assert same(envs[0].reset(), envs[1].reset())
        step_both(*envs)


@pytest.mark.parametrize("wrap", [VecNormalize, lambda env: VecNormalize(VecMonitor(env))])
@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
def test_evaluation_under_vec_normalize_reports_the_true_returns(wrap):
    env = wrap(make_sb3_env(8, marbles=1, seed=0))
    model = MaskablePPO("MlpPolicy", env, n_steps=32, n_epochs=1).learn(256)
    returns, _ = evaluate_policy(model, env, 40, return_episode_rewards=True)
    assert set(np.round(np.array(returns, float), 3)) == {1, -0.333}


def test_a_plain_eval_callback_is_told_about_masks():
    env, callback = make_sb3_env(4, seed=0), EvalCallback(make_sb3_env(2, seed=9), eval_freq=8, verbose=0)
    with pytest.warns(UserWarning, match="MaskableEvalCallback"):
        MaskablePPO("MlpPolicy", env, n_steps=16, n_epochs=1, seed=0).learn(64, callback)


def test_the_log_of_episodes(tmp_path):
    env = make_sb3_env(4, seed=0, players=2, marbles=1, monitor_dir=tmp_path / "logs")
    env.reset()
    episodes = [
        info["episode"] for _ in range(50) for info in env.step(first_legal(env.action_masks()))[3] if "episode" in info
    ]
    env.close()
    lines = (tmp_path / "logs" / "0.monitor.csv").read_text().splitlines()
    assert lines[1:] == ["r,l,t", *(f"{one['r']},{one['l']},{one['t']}" for one in episodes)] != ["r,l,t"]
    with pytest.raises(InputError, match="already holds"):
        make_sb3_env(4, monitor_dir=tmp_path / "logs")


def test_a_log_without_episodes_is_left_alone_and_stops_nothing(tmp_path):
    for _ in range(2):
        make_sb3_env(2, monitor_dir=tmp_path).close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.monitor.csv", "1.monitor.csv"]


def test_misspelt_names():
    with pytest.raises(InputError, match="monitor_dir"):
        make_sb3_env(2, monitordir="logs")
    with pytest.warns(UserWarning, match="Did you mean opponents"):
        make_sb3_env(2).set_attr("opponent", "expert")


@pytest.mark.parametrize("bad", [{"env_id": "CartPole-v1"}, {"seed": "1"}, {"autoreset_mode": "next_step"}], ids=str)
def test_bad_arguments(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        make_sb3_env(2, **bad)
