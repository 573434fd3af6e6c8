import dataclasses
import json

import numpy as np
import pytest
import safetensors.numpy

from aggravation_agents import load_player
from aggravation_env import Game, Rules
from aggravation_env.formats.checkpoint import load_checkpoint
from support import DATA, damaged_copies

POLICY = DATA / "formats" / "run-1" / "best.safetensors"


def rewritten(tmp_path, tensors=None, **changes):
    with safetensors.safe_open(POLICY, "numpy") as file:
        about = json.loads(file.metadata()["aggravation"])
    weights = safetensors.numpy.load_file(POLICY) | (tensors or {})
    safetensors.numpy.save_file(weights, tmp_path / "changed", {"aggravation": json.dumps(about | changes)})
    return tmp_path / "changed"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format": 4}, "upgrade"),
        ({"encoding": "moves-v9"}, "encoding"),
        ({"steps": 7}, "checksum"),
        ({"tensors": {"policy.0.bias": np.ones(4, np.float32)}}, "checksum"),
        ({"rules": None}, "damaged"),
        ({"tensors": {"policy.0.bias": np.full(4, np.nan, np.float32)}}, "not finite"),
        ({"tensors": {"policy.1.weight": np.zeros((1, 9), np.float32)}}, "do not fit"),
    ],
)
def test_a_wrong_checkpoint_is_explained(tmp_path, changes, words):
    with pytest.raises(ValueError, match=words):
        load_player(rewritten(tmp_path, **changes))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (POLICY.read_bytes()[:-10], "cut off"),
        (POLICY.read_bytes()[:100], "cut off"),
        (b"", "not a checkpoint"),
        (b"\x80\x04cos\nsystem\n" * 9, "not a checkpoint"),
        (safetensors.numpy.save({"x": np.zeros(3)}), "another program"),
        (safetensors.numpy.save({"x": np.zeros(3)}, {"aggravation": "[" * 100_000}), "nested"),
    ],
    ids=range(6),
)
def test_cut_off_and_foreign_files_are_named(tmp_path, content, words):
    (tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(ValueError, match=words):
        load_player(tmp_path / "model.pt")


def test_a_network_that_does_not_fit_its_rules(tmp_path):
    dataclasses.replace(load_checkpoint(POLICY), rules=Rules(players=3)).save(tmp_path / "misfit")
    with pytest.raises(ValueError, match="wrong inputs"):
        load_player(tmp_path / "misfit")


def test_fuzzed_checkpoints_are_refused_or_play(tmp_path):
    refused = 0
    for content in damaged_copies(POLICY.read_bytes(), 1500, seed=0):
        (tmp_path / "fuzzed").write_bytes(content)
        try:
            player = load_player(tmp_path / "fuzzed")
        except ValueError as error:
            assert "fuzzed" in str(error)
            refused += 1
        else:
            game = Game.from_position(player.rules, [[0, 0, 0, 6], [0] * 4], 0, 1)
            assert player.choose(game) in game.legal_moves()
    assert refused > 1000


def test_a_checkpoint_is_known_even_if_another_tool_added_metadata(tiny_run, tmp_path):
    import safetensors.numpy

    from aggravation_env.formats.checkpoint import is_checkpoint, load_checkpoint

    original, tagged = tiny_run / "best.safetensors", tmp_path / "tagged"
    with safetensors.safe_open(original, "numpy") as file:
        metadata = {f"tag {number}": "x" for number in range(200)} | file.metadata()
    safetensors.numpy.save_file(safetensors.numpy.load_file(original), tagged, metadata)
    assert load_checkpoint(tagged).steps == load_checkpoint(original).steps
    assert [is_checkpoint(path) for path in (tagged, tiny_run / "config.toml", tiny_run)] == [True, False, False]
