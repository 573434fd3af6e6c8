import io
import pickle
import zipfile

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor, VecNormalize

from aggravation_agents import evaluate, load_player, make_sb3_env
from aggravation_env import GameBatch, Rules
from support import damaged_copies, first_legal

ID = "aggravation_env:Aggravation-v0"
TWO = Rules(players=2)


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def saved(tmp_path, **policy_kwargs):
    model = MaskablePPO(
        "MlpPolicy", gymnasium.make(ID, players=2, observation="board"), policy_kwargs=policy_kwargs, seed=0
    )
    model.save(tmp_path / "model.zip")
    return model, tmp_path / "model.zip"


def test_sb3s_check():
    check_env(gymnasium.make(ID).unwrapped)


@pytest.mark.parametrize("workers", [False, True])
def test_stock_maskable_ppo_learns_with_no_wrapper(tmp_path, workers):
    options = {"players": 2, "skip_forced": True}
    env = (
        make_vec_env(ID, 2, 0, env_kwargs=options, vec_env_cls=SubprocVecEnv)
        if workers
        else gymnasium.make(ID, **options)
    )
    MaskablePPO("MlpPolicy", env, n_steps=1024, batch_size=256, gae_lambda=0.8, seed=0).learn(16_000).save(
        tmp_path / "model.zip"
    )
    env.close()
    assert evaluate(tmp_path / "model.zip", "random", TWO, 1000, luck=None).interval[0] > 0.6


def test_the_adapter_plays_the_same_games_as_sb3s_own():
    options = {"marbles": 1, "max_cycles": 14, "observation": "holes"}
    ours, theirs = make_sb3_env(5, seed=3, **options), make_vec_env(ID, 5, 3, env_kwargs=options)
    assert np.array_equal(ours.reset(), theirs.reset())
    endings = set()
    for _ in range(80):
        masks = ours.env_method("action_masks")
        assert np.array_equal(masks, theirs.env_method("action_masks"))
        (*step, infos), (*expected, expected_infos) = (
            ours.step(first_legal(masks)),
            theirs.step(first_legal(masks)),
        )
        assert all(np.array_equal(a, b) for a, b in zip(step, expected, strict=True))
        for row in np.flatnonzero(step[2]):
            for key in ("terminal_observation", "TimeLimit.truncated", "winners", "is_success"):
                assert np.array_equal(infos[row][key], expected_infos[row][key])
            assert infos[row]["episode"]["l"] == expected_infos[row]["episode"]["l"]
            endings.add(infos[row]["TimeLimit.truncated"])
    assert endings == {True, False}


def test_the_adapter_under_sb3s_wrappers():
    env = VecNormalize(VecMonitor(make_sb3_env(8, marbles=1, seed=0)))
    model = MaskablePPO("MlpPolicy", env, n_steps=32, n_epochs=1).learn(256)
    returns, _ = evaluate_policy(model, env, 40, return_episode_rewards=True)
    assert set(np.round(np.array(returns, float), 3)) == {1, -0.333}


@pytest.mark.parametrize(
    "policy_kwargs", [{}, {"activation_fn": torch.nn.ReLU, "net_arch": [100, 70, 9]}, {"net_arch": []}]
)
def test_a_zip_is_read_without_unpickling(tmp_path, monkeypatch, policy_kwargs):
    model, path = saved(tmp_path, **policy_kwargs)
    with monkeypatch.context() as patch:
        for module, name in ((pickle, "loads"), (pickle, "load"), (pickle, "Unpickler"), (torch, "load")):
            patch.setattr(module, name, None)
        player = load_player(path, TWO)
    batch = GameBatch(TWO, 50, 0)
    for _ in range(30):
        expected = model.predict(batch.observe("board"), deterministic=True, action_masks=batch.action_masks())[0]
        assert np.array_equal(player.act(batch.states), expected)
        batch.step(expected)


def test_a_zip_that_needs_unpickling_needs_the_flag(cli, tmp_path):
    arguments = [
        "evaluate",
        saved(tmp_path, activation_fn=torch.nn.GELU)[1],
        "--players",
        2,
        "--opponents",
        "random",
        "--games",
        4,
    ]
    assert cli(*arguments).refused("--trust-pickle")
    assert cli(*arguments, "--trust-pickle", "--json").json()["settings"][0]["observation"] == "board"


def test_a_mismatch_of_shapes_is_explained(cli, tmp_path):
    path = saved(tmp_path)[1]
    assert cli("evaluate", path).refused("(131,)", "Rules(players=4)", "board (255,)")
    assert cli("evaluate", path, "--players", 2, "--observation", "moves").refused("moves was asked for")


def with_weights(path, change):
    with zipfile.ZipFile(path) as model:
        data, weights = model.read("data"), zipfile.ZipFile(io.BytesIO(model.read("policy.pth")))
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w") as changed:
        for name in weights.namelist():
            changed.writestr(name, change(weights.read(name)) if name.endswith("data.pkl") else weights.read(name))
    with zipfile.ZipFile(path.with_name("changed.zip"), "w") as outer:
        outer.writestr("data", data)
        outer.writestr("policy.pth", inner.getvalue())
    return path.with_name("changed.zip")


def test_code_in_a_zip_does_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(ValueError, match="trust-pickle"):
        load_player(with_weights(saved(tmp_path)[1], lambda _: pickle.dumps({"x": Trap()}, 2)), TWO)
    assert not (tmp_path / "ran").exists()


def test_damaged_zips_are_refused_or_whole(tmp_path):
    path, refused = saved(tmp_path)[1], 0
    for seed in range(150):
        try:
            player = load_player(with_weights(path, lambda data, seed=seed: next(damaged_copies(data, 1, seed))), TWO)
            assert player._function.widths[-1] == 20
        except ValueError:
            refused += 1
    assert refused > 100
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ValueError, match="cut off"):
        load_player(path, TWO)
