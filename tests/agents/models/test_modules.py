"""Functions and torch modules as players."""

from typing import Optional

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

from aggravation_agents import evaluate
from aggravation_env import (
    InputError,
    Network,
    PlayerError,
    PolicyPlayer,
    Rules,
    load_player,
    load_players,
    observation_size,
)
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


MODULES = {
    "module": Linear(),
    "float64 module": Linear().double(),
    "logits and values": module_with(lambda self, x: (self.layer(x), x.sum(1))),
    "squeezed": module_with(lambda self, x: self.layer(x).squeeze()),
    "another second argument": module_with(lambda self, x, flip=False: -self.layer(x) if flip else self.layer(x)),
    "masks": module_with(lambda self, x, legal: self.layer(x).masked_fill(~legal, -1e9).argmax(1, keepdim=True)),
    "compiled layers": Network([(WEIGHTS.T, np.zeros(20))]),
}


@pytest.mark.parametrize("kind", MODULES)
def test_a_module_plays_its_best_legal_action_on_the_observation_of_its_first_layer(kind):
    player = load_player(MODULES[kind], TWO)
    assert player.observation == "board"
    assert np.array_equal(player.act(STATES), BEST)
    assert player.choose(STATES.game(7)).action == BEST[7]


def test_a_function_is_shown_moves_until_it_is_told_otherwise():
    calls = []

    def function(observations):
        calls.append(observations.shape)
        return observations @ WEIGHTS

    player = load_player(function, TWO)
    assert (player.observation, calls) == ("moves", [])
    with pytest.raises(PlayerError, match="--observation"):
        player.act(STATES)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ WEIGHTS,
        lambda x: (x @ WEIGHTS, None),
        lambda x: Linear()(torch.from_numpy(x)),
        lambda x, weights=WEIGHTS: x @ weights,
        lambda x, masks: x @ WEIGHTS,
        lambda x, allowed=None: legal(x @ WEIGHTS, allowed).argmax(1),
        lambda x, masks: legal(x @ WEIGHTS, masks),
        lambda x, masks: (legal(x @ WEIGHTS, masks).argmax(1), {}),
        lambda x, masks: tuple(legal(x @ WEIGHTS, masks).argmax(1).tolist()),
    ],
)
def test_a_function_may_return_scores_actions_or_a_tuple(function):
    player = load_player(function, TWO, observation="board")
    for count in (1, 2, len(STATES)):
        assert np.array_equal(player.act(STATES[:count]), BEST[:count])


class UsesMasks(Linear):
    """Its masks are an input of the network, so it plays otherwise without them."""

    def __init__(self):
        super().__init__()
        self.of_masks = nn.Linear(20, 20)
        self.of_masks.weight.data = 3 * torch.tensor(WEIGHTS[:20])

    def forward(self, x: torch.Tensor, mask: Optional[torch.Tensor] = None):  # noqa: UP045 (for older TorchScript)
        return self.layer(x) if mask is None else self.layer(x) + self.of_masks(mask.float())


def exported(module, examples):
    rows = torch.export.Dim("n")
    return torch.export.export(module, examples, dynamic_shapes=({0: rows}, {0: rows})).module()


WRAPPERS = {
    "plain": lambda module, examples: module,
    "compiled": lambda module, examples: torch.compile(module, backend="eager"),
    "parallel": lambda module, examples: nn.DataParallel(module),
    "scripted": lambda module, examples: torch.jit.script(module),
    "traced": torch.jit.trace,
    "frozen": lambda module, examples: torch.jit.freeze(torch.jit.script(module.eval())),
    "exported": exported,
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_module_keeps_its_masks_in_torchs_wrappers(kind, capfd):
    if kind in ("compiled", "exported") and torch.__version__ < "2.3":
        pytest.skip("this torch's compiler takes the hooks off all optimizers, and exports no batch of any size")
    module, inputs = UsesMasks(), (torch.tensor(STATES.observe("board")), torch.tensor(STATES.action_masks() == 1))
    expected, wrapped = best_legal(module(*inputs).detach(), STATES), WRAPPERS[kind](module, inputs)
    assert np.mean(expected == BEST) < 0.9
    if kind == "frozen":  # it has no layers left to read, so it gets "moves"
        with pytest.raises(InputError, match="--observation"):
            load_player(wrapped, TWO)
    player = load_player(wrapped, TWO, observation="board" if kind == "frozen" else None)
    assert np.array_equal(player.act(STATES), expected)
    assert "Traceback" not in capfd.readouterr().err


def test_a_module_with_a_players_method_is_told_how_to_play():
    module = type("Both", (Linear,), {"choose": lambda self, game: game.legal_moves()[0]})()
    with pytest.raises(InputError, match=r'method=.*"forward".*"choose"'):
        load_player(module, TWO)
    assert np.array_equal(load_player(module, TWO, method="forward").act(STATES), BEST)
    assert load_player(module, TWO, method="choose").choose(STATES.game(0)) == STATES.game(0).legal_moves()[0]
    only_acts = type("Acts", (nn.Module,), {"act": lambda self, states: first_legal(states.action_masks())})()
    assert np.array_equal(load_player(only_acts, TWO).act(STATES), first_legal(STATES.action_masks()))


@pytest.mark.filterwarnings("ignore")
def test_torchs_own_files_are_refused_with_the_way_in(cli):
    torch.save(Linear().state_dict(), "weights.pt")
    torch.jit.save(torch.jit.script(Linear()), "script.pt")
    names = ["weights.pt", "script.pt"]
    if torch.__version__ >= "2.3":
        torch.export.save(torch.export.export(Linear(), (torch.zeros(2, 131),)), "program.pt2")
        names.append("program.pt2")
    for name in names:
        assert cli("evaluate", name).refused("module:name", "torch.onnx.export")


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


def of_any_size():
    return nn.Sequential(nn.Unflatten(1, (-1, 1)), nn.Linear(1, 1), nn.Flatten(), nn.AdaptiveAvgPool1d(20))


class OfHoles(nn.Module):
    def __init__(self):
        super().__init__()
        self.holes = nn.Embedding(100, 20)

    def forward(self, x, mask=None):
        return self.holes(x[:, :8].long()).sum(1)


@pytest.mark.parametrize("module", [of_any_size(), nn.LazyLinear(20), OfHoles()])
def test_an_observation_that_cannot_be_read_is_asked_for(module):
    with pytest.raises(InputError, match=r"Name the observation .* --observation"):
        load_player(module, TWO)
    assert load_player(module, TWO, observation="values").observation == "values"


@pytest.mark.parametrize(
    "forward",
    [lambda self, x: self.layer(x[:, :131]) + x[:, -20:], lambda self, x, masks: self.layer(x[:, :131]) + x[:, -20:]],
)
def test_a_first_layer_that_may_read_only_a_part_of_moves_does_not_decide(forward):
    with pytest.raises(InputError, match=r'Name the observation .* fits "board", but it also runs on "moves"'):
        load_player(module_with(forward), TWO)
    moves = STATES.observe("moves")
    player = load_player(module_with(forward), TWO, observation="moves")
    assert np.array_equal(player.act(STATES), best_legal(moves[:, :131] @ WEIGHTS + moves[:, -20:], STATES))


def test_a_named_observation_holds_unless_the_input_size_is_certain():
    slicing, certain = module_with(lambda self, x: self.layer(x[:, :131])), nn.Sequential(nn.Linear(131, 20))
    players = load_players([certain, slicing, lambda x, masks: first_legal(masks)], TWO, observation="values")
    assert [player.observation for player in players] == ["board", "values", "values"]
    with pytest.raises(InputError, match="takes board, but holes was asked for"):
        load_player(certain, TWO, observation="holes")
    with pytest.raises(InputError, match='given "holes"'):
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
        (nn.Linear(77, 20), r"shape \(77,\).*board \(131,\)"),
        (nn.Sequential(nn.LayerNorm(255), nn.Linear(255, 20)), r"fit Rules\(players=4\)"),
        (nn.Linear(131, 7), r"Q-values of shape \(3, 20\), but returned float32 \(3, 7\)"),
        (module_with(lambda self, x: self.layer(x).argmax(1)), "must return its logits"),
        (module_with(lambda self, x: self.layer(x) * torch.nan), "the score nan"),
        (module_with(lambda self, x: torch.distributions.Categorical(logits=self.layer(x))), "a Categorical"),
        (module_with(lambda self, x: (x[:, :1], self.layer(x))), "only the first is used"),
        (nn.ModuleDict({"actor": Linear()}), r"no forward method.*\.actor"),
        (module_with(lambda self, x, legal: self.layer(x) - 1e9 * (1 - legal)), "boolean masks"),
        (module_with(lambda self, x, greedy=True, mask=None: self.layer(x)), "masks only as its second"),
        (lambda x: Linear()(x), "pass the torch module itself"),
        (PolicyPlayer(lambda x: np.full((len(x), 20), np.nan), TWO), "the score nan"),
    ],
)
def test_a_model_that_cannot_play_is_told_why(model, words):
    with pytest.raises((InputError, PlayerError), match=words):
        evaluate(model, "random", TWO, 20, luck=None)
