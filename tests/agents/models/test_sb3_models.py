"""Stable-Baselines3's models as players."""

import io
import json
import pickle
import shutil
import sys
import types
import zipfile

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import QRDQN, MaskablePPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize
from torch import nn

from aggravation_agents import evaluate, load_player, make_sb3_env, train
from aggravation_env import OBSERVATION_NAMES, InputError, OpponentPool, PlayerError, Rules, load_players
from support import V1, best_legal, damaged_copies, many_decisions, tiny

ID = "aggravation_env:Aggravation-v1"
OPTIONS = {"players": 2, "observation": "board"}
TWO = Rules(players=2)
STATES = many_decisions(TWO)
BRIEF = "--players", 2, "--opponents", "random", "--games", 4
pytestmark = pytest.mark.filterwarnings("ignore:.*illegal")


def made(algorithm=MaskablePPO, env=None, seed=0, **policy_kwargs):
    short = {"buffer_size": 100} if algorithm in (DQN, QRDQN) else {"n_steps": 64}
    env = env or gymnasium.make(ID, **OPTIONS)
    return algorithm("MlpPolicy", env, policy_kwargs=policy_kwargs, seed=seed, **short)


def saved(tmp_path, **options):
    model = made(**options)
    model.save(tmp_path / "model.zip")
    return model, tmp_path / "model.zip"


def own_moves(model, prepare=lambda observations: observations, observation="board"):
    observations = prepare(STATES.observe(observation))
    if isinstance(model, MaskablePPO):
        return model.predict(observations, deterministic=True, action_masks=STATES.action_masks())[0]
    with torch.no_grad():
        given = torch.as_tensor(observations)
        scores = (
            model.q_net(given) if isinstance(model, DQN) else model.policy.get_distribution(given).distribution.probs
        )
    assert np.array_equal(scores.argmax(1), model.predict(observations, deterministic=True)[0])
    return best_legal(scores, STATES)


def agree(player, moves):
    """But for a near tie or two, which rounding decides."""
    return np.sum(player.act(STATES) != moves) <= 2


@pytest.fixture
def loaded_safely(monkeypatch):
    def load(*arguments, **options):
        load_player(*arguments, **options)  # Numba reads its cache with pickle
        with monkeypatch.context() as patch:
            for module, name in ((pickle, "loads"), (pickle, "load"), (pickle, "Unpickler"), (torch, "load")):
                patch.setattr(module, name, None)
            return load_player(*arguments, **options)

    return load


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN, MaskablePPO])
@pytest.mark.parametrize(
    "options", [{}, {"activation_fn": nn.ReLU, "net_arch": [100, 70, 9]}, {"net_arch": []}, {"activation_fn": nn.ELU}]
)
def test_a_zip_is_read_without_unpickling(tmp_path, loaded_safely, algorithm, options):
    model = made(algorithm, **options).learn(64)
    model.save(tmp_path / "model")
    for player in (loaded_safely(tmp_path / "model.zip", TWO), load_player(model, TWO)):
        assert agree(player, own_moves(model))
        assert len(player.notes) == (algorithm is not MaskablePPO)


@pytest.mark.parametrize("name", ["GELU", "Identity", "LeakyReLU", "PReLU", "RReLU"])
def test_any_stock_activation(tmp_path, loaded_safely, name):
    model = made(PPO, activation_fn=getattr(nn, name)).learn(64)
    model.save(tmp_path / "model")
    model.policy.eval()
    assert agree(loaded_safely(tmp_path / "model.zip", TWO), own_moves(model))


def test_masking_is_said_in_the_result_and_q_values_do_not_sample(cli, tmp_path):
    path = saved(tmp_path, algorithm=DQN)[1]
    assert "trained without action masks" in cli("evaluate", path, *BRIEF).out
    assert "trained without action masks" in cli("tournament", path, "--players", 2, "--games", 2).out
    assert "is masked here" in cli("evaluate", path, *BRIEF, "--json").json()["settings"][0]["notes"][0]
    assert cli("evaluate", path, *BRIEF, "--sample").refused("--sample")


def test_scores_and_probabilities_are_those_of_sb3():
    states = STATES[::64]
    observations, legal = torch.tensor(states.observe("board")), states.action_masks() == 1
    policy, q_learner = made(), made(DQN)
    with torch.no_grad():
        probabilities = policy.policy.get_distribution(observations, legal).distribution.probs.numpy()
        q_values = q_learner.q_net(observations).numpy()
    assert load_player(policy, TWO).action_probabilities(states) == pytest.approx(probabilities, abs=1e-6)
    assert load_player(q_learner, TWO).action_scores(states)[legal] == pytest.approx(q_values[legal], abs=1e-6)
    with pytest.raises(InputError, match="no probabilities"):
        load_player(q_learner, TWO).action_probabilities(states)


def test_a_zip_is_found_as_sb3_finds_it(cli, tmp_path):
    model = made()
    model.observation_space.sample()  # the space is then saved with its generator
    for name in ("plain", "lr_0.001"):
        model.save(tmp_path / name)
        assert agree(load_player(name, TWO), own_moves(model))
    shutil.move(tmp_path / "plain.zip", tmp_path / "bare")
    assert cli("evaluate", "bare", *BRIEF).code == 0


EXTRACTOR = """
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

class Squares(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, space.shape[0])

    def forward(self, observations):
        return (observations - 0.3) ** 2
"""


@pytest.mark.parametrize("algorithm", [DQN, A2C, MaskablePPO])
def test_an_extractor_in_the_working_folder_needs_the_flag(cli, write_module, tmp_path, monkeypatch, algorithm):
    write_module("extractors", EXTRACTOR)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        model, path = saved(tmp_path, algorithm=algorithm, features_extractor_class=__import__("extractors").Squares)
    write_module("extractors", EXTRACTOR)
    assert str(tmp_path) not in sys.path
    assert cli("evaluate", path, *BRIEF).refused("--trust-pickle")
    assert agree(load_player(path, TWO, trust_pickle=True), own_moves(model))
    write_module("extractors", "")
    assert cli("evaluate", path, *BRIEF, "--trust-pickle").refused("Squares", "working folder")


def normalized(folder, name, algorithm=MaskablePPO, seed=0, observation="board", **options):
    env = VecNormalize(make_sb3_env(2, seed=seed, players=2, observation=observation), **options)
    model = made(algorithm, env, seed).learn(128)
    model.save(folder / name)
    env.save(folder / f"{name}.pkl")
    return model, env


@pytest.mark.parametrize("algorithm", [MaskablePPO, DQN])
def test_a_model_under_vec_normalize_plays_with_its_statistics_or_not_at_all(cli, tmp_path, loaded_safely, algorithm):
    model, env = normalized(tmp_path, "m", algorithm, clip_obs=2, epsilon=1e-3)
    expected = own_moves(model, env.normalize_obs)
    assert np.sum(expected != own_moves(model)) > 50
    assert agree(loaded_safely("m.zip", TWO, vec_normalize="m.pkl"), expected)
    assert agree(load_player("m.zip", TWO, vec_normalize=env), expected)
    assert agree(load_player(model, TWO), expected)
    assert "normalized with m.pkl" in cli("evaluate", "m.zip", *BRIEF, "--vec-normalize", "m.pkl").out
    assert cli("evaluate", "m.zip", *BRIEF).refused("--vec-normalize", "rewards-only")
    assert cli("evaluate", "m.zip", *BRIEF, "--vec-normalize", "rewards-only").refused("were normalized")
    assert cli("evaluate", "m.zip", *BRIEF, "--vec-normalize", "m.zip").refused("not what VecNormalize.save()")
    assert cli("evaluate", "m.zip", *BRIEF, "--vec-normalize", "reward").refused("no file", "rewards-only")


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_normalized_rewards_need_no_statistics(tmp_path, algorithm):
    model, path = normalized(tmp_path, "m", algorithm, norm_obs=False)[0], tmp_path / "m.zip"
    for given in ("rewards-only", tmp_path / "m.pkl"):
        assert agree(load_player(path, TWO, vec_normalize=given), own_moves(model))
    with pytest.raises(InputError, match="were not normalized"):
        load_player(path, TWO, vec_normalize=normalized(tmp_path, "other")[1])


def test_each_model_takes_its_own_statistics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs, plain = [normalized(tmp_path, name, seed=seed) for seed, name in enumerate("ab")], saved(tmp_path)[1]
    players = load_players(["a.zip", plain, "b.zip"], TWO, vec_normalize=["a.pkl", "b.pkl"])
    for player, (model, env) in zip(players[::2], pairs, strict=True):
        assert agree(player, own_moves(model, env.normalize_obs))
    for given, files, words in [
        (["a.zip", "b.zip"], "a.pkl", "b.zip was trained under"),
        (["a.zip"], ["a.pkl", "b.pkl"], "given 2 times"),
        ([plain], "a.pkl", "cannot apply"),
    ]:
        with pytest.raises(InputError, match=words):
            load_players(given, TWO, vec_normalize=files)
    train(tiny(steps=1, ppo__opponents=[{"player": "a.zip", "vec_normalize": "a.pkl"}]), out="run")
    assert train(resume="run", settings={"steps": 2048}).steps == 2048
    shutil.copy("b.pkl", "a.pkl")
    with pytest.raises(InputError, match=r"a\.zip"):
        train(resume="run", settings={"steps": 4096})
    refused = 0
    for damaged in damaged_copies((tmp_path / "a.pkl").read_bytes(), 100, 0):
        (tmp_path / "damaged.pkl").write_bytes(damaged)
        try:
            load_player("a.zip", TWO, vec_normalize="damaged.pkl")
        except InputError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("algorithm", [PPO, DQN])
@pytest.mark.parametrize("observation", OBSERVATION_NAMES)
def test_normalized_observations_are_told_from_plain_ones(tmp_path, algorithm, observation):
    model, env = normalized(tmp_path, "scaled", algorithm, observation=observation)
    with pytest.raises(InputError, match="was trained under VecNormalize"):
        load_player(tmp_path / "scaled.zip", TWO)
    with pytest.raises(InputError, match="were normalized"):
        load_player(tmp_path / "scaled.zip", TWO, vec_normalize="rewards-only")
    assert agree(load_player(model, TWO), own_moves(model, env.normalize_obs, observation))
    model = made(algorithm, env.venv).learn(128)
    model.save(tmp_path / "plain")
    for player in (tmp_path / "plain.zip", model, algorithm.load(tmp_path / "plain", env.venv)):
        assert agree(load_player(player, TWO), own_moves(model, observation=observation))


@pytest.mark.parametrize("algorithm", [MaskablePPO, DQN])
def test_a_reloaded_model_needs_the_statistics_of_its_training(tmp_path, algorithm):
    model, env = normalized(tmp_path, "m", algorithm)
    expected, fresh = own_moves(model, env.normalize_obs), VecNormalize(env.venv)
    with pytest.raises(InputError, match="have seen no observation"):
        load_player(tmp_path / "m.zip", TWO, vec_normalize=fresh)
    fresh.reset()
    reloaded = algorithm.load(tmp_path / "m", fresh)
    with pytest.raises(InputError, match=r"VecNormalize\.load"):
        load_player(reloaded)
    assert agree(load_player(reloaded, vec_normalize=tmp_path / "m.pkl"), expected)
    restored = algorithm.load(tmp_path / "m", VecNormalize.load(tmp_path / "m.pkl", env.venv))
    assert agree(load_player(restored), expected)
    restored.env.training = False  # it learns on for more steps than these statistics have seen
    assert agree(load_player(restored.learn(256)), own_moves(restored, env.normalize_obs))
    for policy in (model.policy, nn.DataParallel(model.policy)):
        with pytest.raises(InputError, match="Pass the model itself"):
            load_player(policy, TWO)


def test_a_live_model_that_learns_on_keeps_weights_and_statistics_together(tmp_path):
    model, env = normalized(tmp_path, "m")
    following, with_file = load_player(model, TWO), load_player(model, TWO, vec_normalize=tmp_path / "m.pkl")
    before, copied = own_moves(model, env.normalize_obs), pickle.loads(pickle.dumps(following))
    model.learn(512)
    assert agree(following, own_moves(model, env.normalize_obs))
    assert agree(copied, before)
    with pytest.raises(PlayerError, match="Load it again"):
        with_file.act(STATES)


HOUSE = {"players": 2, "shortcuts": False}


@pytest.mark.parametrize("make", [lambda: gymnasium.make(ID, **HOUSE), lambda: VecNormalize(make_sb3_env(2, **HOUSE))])
def test_a_live_model_plays_the_rules_of_its_environment(make, cli, monkeypatch):
    model = made(env=make())
    assert evaluate(model, "random", games=2, luck=None).rules == Rules(**HOUSE)
    assert load_player(OpponentPool(["random", model])).rules == Rules(**HOUSE)
    assert load_player(model, TWO).rules == TWO
    monkeypatch.setitem(sys.modules, "trained", types.SimpleNamespace(model=model))
    assert not cli("evaluate", "trained:model", *BRIEF[2:], "--json").json()["rules"]["shortcuts"]


def test_an_environment_that_does_not_tell_its_rules_is_not_taken_for_the_default_game():
    model = made(env=SubprocVecEnv([lambda: gymnasium.make(ID, **HOUSE)], "fork"))
    assert load_player(model).rules == Rules(**HOUSE)
    model.env.close()
    with pytest.raises(InputError, match=r"is closed.*rules="):
        load_player(model)
    assert load_player(model, Rules(**HOUSE)).observation == "moves"


@pytest.mark.parametrize("observation", ["holes", "board"])
@pytest.mark.parametrize("by_gymnasium", [False, True])
def test_a_stack_of_frames_is_refused_as_such(tmp_path, observation, by_gymnasium):
    options = {"players": 2, "observation": observation}
    stacked = gymnasium.wrappers.FrameStackObservation(gymnasium.make(ID, **options), 3)
    model, path = saved(tmp_path, env=stacked if by_gymnasium else VecFrameStack(make_sb3_env(2, **options), 3))
    for player in (model, path):
        with pytest.raises(InputError, match=f'stacks of 3 "{observation}"'):
            load_player(player, TWO)


def test_observations_that_another_wrapper_changed_are_refused(tmp_path):
    plain, wide = gymnasium.make(ID, **OPTIONS), gymnasium.spaces.Box(-9, 9, (131,))
    made(env=gymnasium.wrappers.NormalizeObservation(plain)).learn(64).save(tmp_path / "changed")
    unchanged = made(env=gymnasium.wrappers.TransformObservation(plain, lambda seen: seen, wide)).learn(64)
    for player in (tmp_path / "changed.zip", unchanged):
        with pytest.raises(InputError, match="its observation space is another"):
            load_player(player, TWO)
    with pytest.raises(InputError, match="A wrapper changed"):
        load_player(tmp_path / "changed.zip", TWO, observation="board")
    assert agree(load_player(unchanged, TWO, observation="board"), own_moves(unchanged))


def test_a_wrapper_is_noticed_under_vec_normalize_and_after_a_reload(tmp_path):
    def halved():
        env = gymnasium.make(ID, **OPTIONS)
        return gymnasium.wrappers.TransformObservation(env, lambda seen: seen / 2, env.observation_space)

    for normalizes in (True, False):
        with pytest.raises(InputError, match="A wrapper changed"):
            load_player(made(env=VecNormalize(make_vec_env(halved), norm_obs=normalizes)).learn(64))
    made(env=halved()).learn(64).save(tmp_path / "m")
    with pytest.raises(InputError, match=r"observation wrapper.*observation="):
        load_player(MaskablePPO.load(tmp_path / "m", halved()))


def test_a_reloaded_model_that_was_never_normalized_refuses_statistics(tmp_path):
    made().learn(64).save(tmp_path / "plain")
    env = normalized(tmp_path, "m")[1]
    with pytest.raises(InputError, match="were not normalized"):
        load_player(MaskablePPO.load(tmp_path / "plain", env))
    unchecked = load_player(MaskablePPO.load(tmp_path / "m", env.venv), vec_normalize="rewards-only")
    assert "no longer records" in unchecked.notes[0]


@pytest.mark.skipif(torch.__version__ < "2.3", reason="this torch's compiler takes the hooks off all optimizers")
def test_a_compiled_policy_plays_as_the_plain_one(tmp_path, loaded_safely):
    model = made()
    expected, model.policy = own_moves(model), torch.compile(model.policy, backend="eager")
    model.save(tmp_path / "m")
    for player in (loaded_safely(tmp_path / "m.zip", TWO), load_player(model, TWO)):
        assert agree(player, expected)
        assert not player.notes


@pytest.mark.parametrize(
    ("algorithm", "normalized"),
    [(MaskablePPO, None), (DQN, None), (PPO, ["observation"]), (MaskablePPO, ["observation", "action_mask"])],
)
def test_a_policy_with_the_mask_in_its_observation(tmp_path, loaded_safely, algorithm, normalized):
    env, options = make_vec_env(V1, 2, 0, env_kwargs={**OPTIONS, "mask_in_observation": True}), {}
    seen = {"observation": STATES.observe("board"), "action_mask": STATES.action_masks()}
    if normalized:
        env, options = VecNormalize(env, norm_obs_keys=normalized), {"vec_normalize": tmp_path / "statistics"}
    model = algorithm("MultiInputPolicy", env, seed=0, **{"buffer_size" if algorithm is DQN else "n_steps": 64})
    model.learn(128).save(tmp_path / "m")
    if normalized:
        env.save(tmp_path / "statistics")
        seen = env.normalize_obs(seen)
        with pytest.raises(InputError, match="VecNormalize"):
            load_player(tmp_path / "m", TWO)
    given = model.policy.obs_to_tensor(seen)[0]
    with torch.no_grad():
        scores = model.q_net(given) if algorithm is DQN else model.policy.get_distribution(given).distribution.probs
    assert agree(loaded_safely(tmp_path / "m", TWO, **options), best_legal(scores, STATES))
    assert agree(load_player(model, TWO), best_legal(scores, STATES))


def test_a_policy_on_any_other_dict_is_refused(tmp_path):
    env = gymnasium.make(V1, mask_in_observation=True, **OPTIONS)
    model = PPO("MultiInputPolicy", gymnasium.wrappers.FilterObservation(env, ["observation"]), n_steps=64)
    model.save(tmp_path / "m")
    for player in (model, tmp_path / "m"):
        with pytest.raises(InputError, match="it in a function"):
            load_player(player, TWO)


def test_the_output_says_who_samples(cli, tmp_path):
    for algorithm in (PPO, DQN):
        made(algorithm).save(tmp_path / algorithm.__name__)
    for words in (("evaluate", "DQN", "--opponents", "PPO"), ("evaluate", "DQN", "PPO"), ("tournament", "DQN", "PPO")):
        assert "sample their moves: PPO.\n" in cli(*words, "--players=2", "--games=2", "--sample").out


def test_another_algorithm_is_not_sent_to_trust_pickle(cli, tmp_path):
    made(QRDQN).save(tmp_path / "m")
    # As sbx saves a model: a policy class of its own, whose weights are pickled in "data".
    with zipfile.ZipFile(saved(tmp_path)[1]) as model, zipfile.ZipFile(tmp_path / "sbx.zip", "w") as sbx:
        about = json.loads(model.read("data"))
        sbx.writestr("data", json.dumps(about | {"policy_class": {"__module__": "sbx.ppo.policies"}}))
    for name in ("m", "sbx"):
        refusal = cli("evaluate", name, *BRIEF)
        assert refusal.refused("wrap it in a function")
        assert "pickle" not in refusal.err


def test_foreign_and_oversized_files(cli, tmp_path):
    np.savez(tmp_path / "arrays", np.zeros(3))
    assert cli("evaluate", "arrays.npz").refused("not a Stable-Baselines3 model")
    PPO("MlpPolicy", "CartPole-v1").save(tmp_path / "cart")
    assert cli("evaluate", "cart.zip").refused("(4,)", "2 actions")
    with (tmp_path / "huge.zip").open("wb") as file:
        file.truncate(600 << 20)
    assert cli("evaluate", "huge.zip").refused("too large")


def test_a_mismatch_of_shapes_is_explained(cli, tmp_path):
    path = saved(tmp_path)[1]
    assert cli("evaluate", path).refused("(131,)", "Rules(players=4)", "board (255,)", "fit Rules(players=2)")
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
            assert player.action_scores(STATES[:2]).shape == (2, 20)
        except InputError:
            refused += 1
    assert refused > 100
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ValueError, match="cut off"):
        load_player(path, TWO)
