"""Functions and torch modules as players."""

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

from aggravation_agents import evaluate
from aggravation_env import InputError, PlayerError, PolicyPlayer, Rules, load_player, load_players, observation_size
from support import best_legal, first_legal, many_decisions

TWO = Rules(players=2)
STATES = many_decisions(TWO)
WEIGHTS = np.random.default_rng(0).normal(size=(observation_size(TWO, "board"), 20)).astype(np.float32)
BEST = best_legal(STATES.observe("board") @ WEIGHTS, STATES)


class Linear(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.act = nn.Linear(*WEIGHTS.shape, bias=False), nn.Identity()
        self.layer.weight.data = torch.tensor(WEIGHTS.T)

    def forward(self, observations):
        return self.layer(observations)


def module_with(forward):
    return type("Mine", (Linear,), {"forward": forward})()


def legal(scores, masks):
    return np.where(masks == 0, -np.inf, scores)


ONE_ARGUMENT = {
    "logits": lambda x: x @ WEIGHTS,
    "tuple": lambda x: (x @ WEIGHTS, None),
    "tensor with a gradient": lambda x: Linear()(torch.from_numpy(x)),
    "module": Linear(),
    "float64 module": Linear().double(),
    "logits and values": module_with(lambda self, x: (self.layer(x), x.sum(1))),
    "squeezed": module_with(lambda self, x: self.layer(x).squeeze()),
    "another second argument": module_with(lambda self, x, flip=False: -self.layer(x) if flip else self.layer(x)),
    "boolean masks": module_with(lambda self, x, legal: self.layer(x).masked_fill(~legal, -1e9).argmax(1)),
    "float masks": module_with(lambda self, x, legal: (self.layer(x) - 1e9 * (1 - legal)).argmax(1, keepdim=True)),
    "masks by keyword": module_with(
        lambda self, x, _=0, action_mask=None: self.layer(x).where(action_mask, -1e9).argmax(1)
    ),
    "NumPy module": module_with(lambda self, x, masks: legal(self.layer(torch.from_numpy(x)).numpy(), masks).argmax(1)),
}


@pytest.mark.parametrize("kind", ONE_ARGUMENT)
def test_a_model_plays_its_best_legal_action_on_the_observation_that_fits(kind):
    player = load_player(ONE_ARGUMENT[kind], TWO)
    assert player.observation == "board"
    assert np.array_equal(player.act(STATES), BEST)
    assert player.choose(STATES.game(7)).action == BEST[7]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, masks: x @ WEIGHTS,
        lambda x, masks: legal(x @ WEIGHTS, masks),
        lambda x, masks: (legal(x @ WEIGHTS, masks).argmax(1), {}),
        lambda x, masks: tuple(legal(x @ WEIGHTS, masks).argmax(1).tolist()),
    ],
)
def test_a_function_of_masks_may_return_scores_or_a_tuple(function):
    player = load_player(function, TWO, observation="board")
    for count in (1, 2, len(STATES)):
        assert np.array_equal(player.act(STATES[:count]), BEST[:count])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_traced_module():
    assert np.array_equal(load_player(torch.jit.trace(Linear(), torch.zeros(2, 131)), TWO).act(STATES), BEST)


def test_a_module_is_a_player_everywhere(cli, write_module, tmp_path):
    env = gymnasium.make("aggravation_env:Aggravation-v1", players=2, opponents=Linear())
    env.step(first_legal(env.reset(seed=0)[1]["action_mask"]))
    np.save(tmp_path / "w.npy", WEIGHTS.T)
    write_module(
        "net",
        "import numpy, torch\nm = torch.nn.Linear(131, 20, False)\nm.weight.data = torch.tensor(numpy.load('w.npy'))",
    )
    result = cli("evaluate", "net:m", "--players", 2, "--opponents", "racer", "--games", 50, "--json").json()
    assert result["mean_rolls"] == evaluate(Linear(), "racer", TWO, 50, luck=None).mean_rolls


def test_a_module_plays_in_evaluation_mode_and_is_left_as_it_was():
    frozen, counting = nn.Dropout(0.9).eval(), nn.BatchNorm1d(20, affine=False)
    module = nn.Sequential(Linear(), nn.Dropout(0.9), nn.Sequential(frozen), counting)
    modes = [part.training for part in module.modules()]
    player = load_player(module, TWO)
    assert np.array_equal(player.act(STATES), BEST)
    module.register_forward_hook(lambda *_: 1 / 0)
    with pytest.raises(PlayerError):
        player.act(STATES[:1])
    assert [part.training for part in module.modules()] == modes
    assert counting.num_batches_tracked == 0


@pytest.mark.parametrize("module", [module_with(lambda self, x: self.layer(x[:, :131])), nn.LazyLinear(20)])
def test_an_observation_that_is_not_certain_is_asked_for(module):
    with pytest.raises(InputError, match="--observation"):
        load_player(module, TWO)
    assert load_player(module, TWO, observation="values").observation == "values"


def test_a_certain_observation_is_not_overruled():
    players = load_players([Linear(), lambda x, masks: first_legal(masks)], TWO, observation="holes")
    assert [player.observation for player in players] == ["board", "holes"]
    with pytest.raises(InputError, match="takes board, but holes was asked for"):
        load_player(Linear(), TWO, observation="holes")


@pytest.mark.parametrize("as_chances", [False, True])
def test_sampling_follows_the_softmax_of_the_legal_logits(as_chances):
    state, module = STATES[[int(STATES.action_masks().sum(axis=1).argmax())]], Linear()
    with torch.no_grad():
        logits = module(torch.from_numpy(state.observe("board")))[0]
    expected = logits.masked_fill(torch.from_numpy(state.action_masks()[0] == 0), -torch.inf).softmax(0)
    player = load_player(nn.Sequential(module, nn.Softmax(1)) if as_chances else module, TWO, sample=True, seed=0)
    assert np.allclose(np.bincount(player.act(state[[0] * 20_000]), minlength=20) / 20_000, expected, atol=0.015)
    assert (player.sample, player.deterministic) == (True, False)


@pytest.mark.parametrize("illegal", [0, -1, -np.inf])
def test_masked_probabilities_are_sampled_as_such_and_small_logits_are_not(illegal):
    state, chances = STATES[[int(STATES.action_masks().sum(axis=1).argmax())]], np.arange(1, 21) ** 2 / 2870
    legal = state.action_masks()[0] == 1
    for scores, weights, notes in ((chances, chances, 1), (chances - 0.02, np.exp(chances), 0)):
        player = load_player(lambda x, masks, s=scores: np.where(masks, s, illegal), TWO, sample=True, seed=0)
        found = np.bincount(player.act(state[[0] * 20_000]), minlength=20) / 20_000
        assert np.allclose(found, weights * legal / weights[legal].sum(), atol=0.015)
        assert len(player.notes) == notes


def test_a_second_argument_with_a_value_of_its_own_gets_no_masks():
    assert np.array_equal(load_player(lambda x, weights=WEIGHTS: x @ weights, TWO).act(STATES), BEST)
    for function in (lambda x, legal=None: first_legal(legal), lambda x, masks=(): first_legal(masks)):
        assert np.array_equal(load_player(function, TWO).act(STATES), first_legal(STATES.action_masks()))


def inverted(value, pick=False):
    def agent(observations, masks):
        scores = observations @ WEIGHTS
        scores[~masks] = value
        return scores.argmax(1) if pick else scores

    return agent


@pytest.mark.parametrize(
    "agent",
    [
        inverted(-np.inf),
        inverted(-1e9, True),
        lambda x, masks: np.where(~masks, -1e9, x @ WEIGHTS),
        lambda x, masks: (x @ WEIGHTS - 1e9 * ~masks).astype(np.float32),
        lambda x, masks: x @ WEIGHTS - 1e9 * (1 - masks),
    ],
)
def test_a_function_may_invert_its_masks(agent):
    assert np.array_equal(load_player(agent, TWO, observation="board").act(STATES), BEST)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (nn.Linear(77, 20), r"no observation of these rules.*board \(131,\)"),
        (nn.Linear(131, 7), r"Q-values of shape \(3, 20\), but returned float32 \(3, 7\)"),
        (module_with(lambda self, x: self.layer(x).argmax(1)), "must return its logits"),
        (module_with(lambda self, x: self.layer(x) * torch.nan), "the score nan"),
        (module_with(lambda self, x: torch.distributions.Categorical(logits=self.layer(x))), "a Categorical"),
        (module_with(lambda self, x: (x[:, :1], self.layer(x))), "only the first is used"),
        (nn.ModuleDict({"actor": Linear()}), r"no forward method.*\.actor"),
        (lambda x: Linear()(x), "pass the torch module itself"),
        (PolicyPlayer(lambda x: np.full((len(x), 20), np.nan), TWO), "the score nan"),
    ],
)
def test_a_model_that_cannot_play_is_told_why(model, words):
    with pytest.raises((InputError, PlayerError), match=words):
        evaluate(model, "random", TWO, 20, luck=None)
