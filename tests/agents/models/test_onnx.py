import json
import os
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper
from torch import nn

from aggravation_agents import evaluate, export, train
from aggravation_env import InputError, PlayerError, Rules, ValuePlayer, load_player, make_player
from support import DATA, best_legal, damaged_copies, many_decisions, python, tiny, without

TWO = Rules(players=2)
STATES = many_decisions(TWO)
FORMATS = DATA / "formats"
WEIGHTS = np.random.default_rng(0).normal(size=(131, 20))

BEST = best_legal(STATES.observe("board") @ WEIGHTS, STATES)


def run(path, observations):
    return onnxruntime.InferenceSession(path).run(None, {"observations": observations})[0]


def written(path, inputs, nodes=None, kind=np.float32, outputs="y"):
    """A graph as another library would write it. `inputs` are names with a type and a shape."""
    given = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), s) for name, t, s in inputs
    ]
    nodes = nodes or [helper.make_node("MatMul", ["x", "w"], ["y"])]
    constants = [
        numpy_helper.from_array(WEIGHTS.astype(kind), "w"),
        numpy_helper.from_array(np.array(-1e9, kind), "low"),
    ]
    graph = helper.make_graph(nodes, "g", given, list(map(helper.make_empty_tensor_value_info, outputs)), constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8), path)
    return path


@pytest.mark.parametrize("shape", [["n", 131], [None, 131], [1, 131], [50, 131], [131], ["n", 1, 131]])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_graph_of_any_batch_plays_its_best_legal_action(tmp_path, shape, kind):
    player = load_player(written(tmp_path / "m.onnx", [("x", kind, shape)], kind=kind), TWO)
    assert player.observation == "board"
    assert np.array_equal(player.act(STATES), BEST)


def test_a_graph_without_an_input_size_is_told_its_observation(tmp_path):
    path = written(tmp_path / "m.onnx", [("x", np.float32, ["n", "size"])])
    with pytest.raises(InputError, match="--observation"):
        load_player(path, TWO)
    assert np.array_equal(load_player(path, TWO, observation="board").act(STATES), BEST)


@pytest.mark.parametrize("rows", ["n", 50])
def test_a_graph_with_the_batch_on_another_axis_is_refused(tmp_path, rows):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["a"]), helper.make_node("Transpose", ["a"], ["y"])]
    with pytest.raises(InputError, match=r"Export it as \[n, actions\]"):
        load_player(written(tmp_path / "m.onnx", [("x", np.float32, [rows, 131])], nodes), TWO)
    nodes = [helper.make_node("Transpose", ["x"], ["a"]), helper.make_node("MatMul", ["a", "w"], ["y"])]
    with pytest.raises(InputError):
        load_player(written(tmp_path / "m.onnx", [("x", np.float32, [131, rows])], nodes), TWO, observation="board")


def test_the_output_with_the_scores_can_be_named(cli):
    nodes = [helper.make_node("Relu", ["x"], ["embeddings"]), helper.make_node("MatMul", ["x", "w"], ["logits"])]
    written("m.onnx", [("x", np.float32, ["n", 131])], nodes, outputs=["embeddings", "logits"])
    for output in ("logits", 1):
        player = pickle.loads(pickle.dumps(load_player("m.onnx", TWO, output=output)))
        assert np.array_equal(player.act(STATES), BEST)
        assert cli("evaluate", "m.onnx", "--players=2", "--opponents=random", "--games=2", "--output", output).code == 0
    assert cli("evaluate", "m.onnx", "--players", 2).refused("0: embeddings, 1: logits", "--output")
    written("plain.onnx", [("x", np.float32, ["n", 131])])
    assert cli("evaluate", "m.onnx", "--opponents=plain.onnx", "--players=2", "--games=2", "--output=1").code == 0
    assert cli("evaluate", "plain.onnx", "--players=2", "--output=1").refused("cannot apply")
    written("both.onnx", [("x", np.float32, ["n", 131])], nodes, outputs=["logits", "embeddings"])
    assert "first of its outputs" in load_player("both.onnx", TWO).notes[0]
    assert cli("evaluate", "m.onnx", "--players", 2, "--output", 2).refused("no output 2", "1: logits")
    assert cli("evaluate", "expert", "--output", 0).refused("cannot apply")


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_linked_weights_are_refused_with_the_fix(cli, link):
    model = onnx.load(written("m.onnx", [("x", np.float32, ["n", 131])]))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data")
    assert np.array_equal(load_player("m.onnx", TWO).act(STATES), BEST)
    os.rename("m.data", "blob")
    link("blob", "m.data")
    assert cli("evaluate", "m.onnx", "--players", 2).refused("is a link", "cp -L")


def test_a_graph_that_takes_masks_and_returns_actions(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["all"]),
        helper.make_node("Where", ["action_mask", "all", "low"], ["legal"]),
        helper.make_node("ArgMax", ["legal"], ["y"], axis=1, keepdims=0),
    ]
    path = written(tmp_path / "m.onnx", [("action_mask", bool, ["n", 20]), ("x", np.float32, ["n", 131])], nodes)
    player = pickle.loads(pickle.dumps(load_player(path, TWO)))
    assert np.array_equal(player.act(STATES), BEST)


@pytest.mark.filterwarnings("ignore")
def test_what_torch_exports_by_default_plays_as_the_module(tmp_path, cli):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(455, 64), nn.GELU(), nn.Linear(64, 20)).eval()
    torch.onnx.export(module, (torch.zeros(1, 455),), tmp_path / "m.onnx", verbose=False)
    assert np.array_equal(load_player(tmp_path / "m.onnx", TWO).act(STATES), load_player(module, TWO).act(STATES))
    assert cli("evaluate", "m.onnx").refused("(455,)", "Rules(players=4)")
    if torch.__version__ < "2.9":  # it writes one file
        onnx.save(
            onnx.load(tmp_path / "m.onnx"), tmp_path / "m.onnx", save_as_external_data=True, location="m.onnx.data"
        )
    (tmp_path / "m.onnx.data").unlink()
    assert cli("evaluate", "m.onnx", "--players", 2).refused("m.onnx.data, which is missing")


@pytest.mark.parametrize("player", ["champion", FORMATS / "value-1.safetensors", FORMATS / "run-1"], ids=range(3))
def test_an_exported_player_makes_the_same_moves_here_and_in_onnxruntime(tmp_path, player):
    original, path = load_player(player, TWO), export(player, tmp_path / "m.onnx", TWO)
    onnx.checker.check_model(path, full_check=True)
    assert np.array_equal(load_player(path).act(STATES), original.act(STATES))
    about = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    assert Rules(**json.loads(about["rules"])) == TWO
    if about["kind"] == "policy":
        assert np.array_equal(best_legal(run(path, STATES.observe(about["observation"])), STATES), original.act(STATES))
    else:
        chances = torch.tensor(run(path, STATES.before_roll().observe(about["observation"]))).softmax(1)
        assert np.allclose(chances[:, 0], original.values(STATES)[np.arange(len(STATES)), STATES.player], atol=1e-5)


def test_a_graph_that_was_changed_plays_as_it_now_is(tmp_path):
    model = onnx.load(export("champion", tmp_path / "m.onnx", TWO))
    model.graph.node[-1].output[0] = "before"
    model.graph.node.append(helper.make_node("Neg", ["before"], ["logits"]))
    onnx.save(model, tmp_path / "reversed.onnx")
    player = load_player(tmp_path / "reversed.onnx")
    assert isinstance(player, ValuePlayer)
    assert np.allclose(player.values(STATES), 1 - make_player("champion", TWO).values(STATES), atol=1e-5)


NETWORKS = """
from torch import nn

class Policy(nn.Module):
    def __init__(self, rules, size):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(size, 16), nn.LayerNorm(16), nn.SiLU(), nn.Dropout(0.1), nn.Linear(16, 21))

    def forward(self, x):
        both = self.body(x).view(len(x), -1)
        return both[:, :20], both[:, 20]

class Branching(Policy):
    def forward(self, x):
        return super().forward(x if x.numpy(force=True).sum() % 2 else -x)
"""


def test_users_and_shipped_modules_play_on_without_torch_or_their_code(cli, write_module, tmp_path):
    def small(rules, size):
        return nn.Sequential(nn.Linear(size, 4), nn.Tanh(), nn.Linear(4, rules.sides))

    write_module("nets", NETWORKS)
    train(tiny(network="nets:Policy", observation="board"), out="run")
    assert cli("export", "run", "policy.onnx").refused("--network nets:Policy")
    assert cli("export", "run", "policy.onnx", "--network", "nets:Policy").code == 0
    export(FORMATS / "own-network-2.safetensors", "value.onnx", network=small)
    export(FORMATS / "own-network-2.safetensors", "listed.onnx", network=(small,))
    assert np.array_equal(load_player("listed.onnx").act(STATES), load_player("value.onnx").act(STATES))
    originals = {
        "policy": load_player("run", network="nets:Policy"),
        "value": load_player(FORMATS / "own-network-2.safetensors", network=small),
    }
    track = FORMATS / "latest-track-2.safetensors"
    if torch.__version__ < "2.9":
        assert cli("export", track, "track.onnx").refused("upgrade torch to 2.9")
    else:
        export(track, "track.onnx")
        originals["track"] = load_player(track)
    for name, original in originals.items():
        assert np.mean(load_player(f"{name}.onnx").act(STATES) != original.act(STATES)) < 0.001, name  # near ties
        assert str(tmp_path).encode() not in (tmp_path / f"{name}.onnx").read_bytes()
    (tmp_path / "nets.py").unlink()
    code = "import aggravation_agents as a; print(*(a.evaluate(name, games=20).wins for name in sys.argv[1:]))"
    wins = python(without("torch") + code, *(f"{name}.onnx" for name in originals)).split()
    assert wins == [str(evaluate(original, games=20, luck=None).wins) for original in originals.values()]


def test_a_module_that_onnx_cannot_express_is_refused(cli, write_module, tmp_path):
    write_module("nets", NETWORKS)
    train(tiny(network="nets:Branching", observation="board", steps=1), out="run")
    assert cli("export", "run", "m.onnx", "--network", "nets:Branching").refused("cannot be written as ONNX")
    assert not (tmp_path / "m.onnx").exists()


def test_the_command(cli):
    assert cli("export", "champion", "c.onnx", "--players", 2).code == 0
    assert cli("evaluate", "c.onnx@1", "--opponents", "random", "--games", 2, "--json").json()["rules"]["players"] == 2
    assert cli("evaluate", "c.onnx", "--players", 4).refused("trained for Rules(players=2)")
    assert cli("export", "champion", "c.onnx").refused("already exists")
    assert cli("export", "champion", "c.bin").refused("end in .onnx")
    assert cli("export", "expert", "e.onnx").refused("cannot be exported")
    assert cli("export", "champion@1", "e.onnx").refused("add @1")


def test_foreign_and_oversized_files(cli, tmp_path):
    for name, content in {
        "text": b"hello",
        "empty": b"",
        "ours": (FORMATS / "value-1.safetensors").read_bytes(),
    }.items():
        (tmp_path / f"{name}.onnx").write_bytes(content)
        assert cli("evaluate", f"{name}.onnx").refused(f"{name}.onnx")
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(600 << 20)
    assert cli("evaluate", "huge.onnx").refused("too large")
    model = onnx.load(written(tmp_path / "m.onnx", [("x", np.float32, ["n", 131])]))
    model.graph.initializer[0].external_data.add(key="location", value="huge.onnx")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert cli("evaluate", "m.onnx").refused("weights are too large")
    written(tmp_path / "rnn.onnx", [(name, np.float32, ["n", 131]) for name in "xhc"])
    assert cli("evaluate", "rnn.onnx", "--players", 2).refused("inputs are: x")


def test_a_damaged_file_is_refused_or_plays_as_it_did(tmp_path):
    data, refused = export(FORMATS / "run-1", tmp_path / "m.onnx").read_bytes(), 0
    expected = load_player(FORMATS / "run-1").act(STATES[:200])
    for damaged in damaged_copies(data, 200, 0):
        (tmp_path / "d.onnx").write_bytes(damaged)
        try:
            assert np.array_equal(load_player(tmp_path / "d.onnx", TWO).act(STATES[:200]), expected)
        except (InputError, PlayerError):
            refused += 1
    assert refused > 150


def test_an_export_of_format_1_plays_as_it_did():
    player = load_player(FORMATS / "export-1.onnx")
    assert type(player) is type(load_player(FORMATS / "run-1"))
    assert np.array_equal(player.act(STATES), load_player(FORMATS / "run-1").act(STATES))
