import numpy as np
import pytest
import torch

from aggravation_agents import evaluate, train
from aggravation_env import InputError, PlayerError, Rules, load_player, make_player, observation_size
from support import FirstMove, tiny

RULES = Rules(players=2, marbles=2)
WEIGHTS = np.random.default_rng(0).integers(-9, 9, (observation_size(RULES, "board"), RULES.num_actions))


def agent_of(kind, sizes):
    race, buffer = make_player("race", RULES), np.empty((1000, RULES.num_actions))

    def noted(function):
        return lambda rows, *more: (sizes.add(len(rows)), function(rows, *more))[1]

    if kind in ("act", "values", "action_values"):
        return type(kind, (), {kind: staticmethod(noted(getattr(race, kind)))})()
    if kind == "module":
        module = torch.nn.Linear(*WEIGHTS.shape, bias=False)
        module.weight.data = torch.tensor(WEIGHTS.T).float()
        module.register_forward_pre_hook(lambda _, inputs: sizes.add(len(inputs[0])))
        return module
    answer = {
        "logits": lambda seen, masks: (seen @ WEIGHTS, "a value"),
        "actions": lambda seen, masks: np.where(masks, seen @ WEIGHTS, -999).argmax(axis=1),
        "squeezed": lambda seen, masks: (seen @ WEIGHTS).squeeze(),
        "one buffer": lambda seen, masks: np.matmul(seen, WEIGHTS, out=buffer[: len(seen)]),
    }[kind]
    return lambda seen, masks: noted(answer)(seen, masks)


@pytest.mark.parametrize("size", [1, 7, 256])
@pytest.mark.parametrize(
    "kind", ["logits", "actions", "squeezed", "one buffer", "module", "act", "values", "action_values"]
)
def test_an_agent_always_gets_that_many_rows_and_plays_the_same(kind, size):
    options = {"observation": "board"} if kind not in ("act", "values", "action_values") else {}
    options |= {"sample": True} if kind == "logits" else {"depth": 1} if (kind, size) == ("values", 256) else {}
    free, fixed = set(), set()
    players = [
        load_player(agent_of(kind, sizes), RULES, batch_size=rows, **options)
        for sizes, rows in [(free, None), (fixed, size)]
    ]
    assert evaluate(players[0], games=20, luck=None) == evaluate(players[1], games=20, luck=None)
    assert fixed == {size} and len(free) > 3


def test_a_fault_is_found_with_batches_of_that_size_alone():
    def picky(observations, masks):
        assert len(masks) == 8
        return masks.argmax(axis=1) + (1 // 0 if (observations[:, 1] == 60).any() else 0)

    with pytest.raises(PlayerError, match=r"ZeroDivisionError.* at Game.from_position.*60"):
        evaluate(load_player(picky, RULES, observation="holes", batch_size=8), games=400, luck=None)
    with pytest.raises(PlayerError, match="no row for each of 8"):
        evaluate(load_player(lambda observations: np.zeros((3, 10)), RULES, batch_size=8), games=4)


@pytest.mark.parametrize(
    ("player", "size"), [("expert", 8), (FirstMove(), 8), (lambda seen: seen, 0), (lambda seen: seen, 2.5)]
)
def test_it_is_refused_where_it_cannot_apply(player, size):
    with pytest.raises(InputError, match="batch_size"):
        load_player(player, batch_size=size)


def test_commands_and_configs_take_it(cli, write_module):
    write_module(
        "fixed",
        "def act(observations, masks):\n    return masks.reshape(16, -1).argmax(1)[:16] + 0 // (len(masks) == 16)",
    )
    assert cli("evaluate", "fixed:act", "--games=4", "--opponents=racer").refused("fixed:act")
    assert cli("evaluate", "fixed:act", "--games=4", "--opponents=racer", "--batch-size=16").code == 0
    assert train(tiny(steps=1, ppo__opponents={"player": "fixed:act", "batch_size": 16})).finished
