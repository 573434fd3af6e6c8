import logging
import os
import random
import shutil
import signal

import psutil
import pytest
import ray
import torch
from ray._private import ray_constants
from ray.cluster_utils import Cluster

from aggravation_agents import (
    cross_play,
    evaluate,
    exploit,
    export,
    learning_curve,
    load_player,
    local_ray,
    payoffs,
    tournament,
)
from aggravation_agents.workers import loopback_only, ray_workers
from aggravation_env import Coalition, PlayerError, Rules, text
from aggravation_env.formats.checkpoint import load_checkpoint
from support import TINY_RUN, settings, stored_tensors

pytestmark = pytest.mark.xdist_group("ray")
SHORT = Rules(players=2, marbles=2)


@pytest.fixture(scope="class")
def address():
    """A real cluster of two nodes on loopback, with one core each. One claims to have a GPU.

    The tests share one connection, since each new one starts new workers.
    """
    with loopback_only():
        node = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
        cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        try:
            cluster.add_node(**node, num_gpus=1)
            with ray_workers(cluster.address):
                yield cluster.address
        finally:
            cluster.shutdown()


class TestOnACluster:
    def test_a_cluster_gives_exactly_the_local_results(self, address, tiny_run, tmp_path):
        copy = shutil.copy(tiny_run / "best.safetensors", tmp_path / "gone.safetensors")
        player = load_player(copy, sample=True)
        copy.unlink()  # so that workers cannot have read it from the disk
        assert sum(node["Alive"] for node in ray.nodes()) == 2
        match = {"opponents": "random", "games": 4000, "luck": "race"}
        assert evaluate(player, **match, ray=address) == evaluate(player, **match)
        assert tournament([player, "racer"], games=200, ray=address) == tournament([player, "racer"], games=200)
        match = {"rules": player.rules, "games": 20}
        for model in (torch.nn.Linear(131, 20), export(tiny_run, tmp_path / "m.onnx")):
            assert evaluate(model, **match, ray=address) == evaluate(model, **match)
        with pytest.raises(PlayerError, match=r"Game\.from_position"):
            evaluate(lambda observations, masks: 1 / 0, rules=SHORT, games=4, ray=address)

    def test_a_language_models_replies_are_counted_where_it_plays(self, address):
        model = text.TextPlayer(lambda prompts: ["1" * ("rolled a 6" in prompt) for prompt in prompts])
        there, here = (evaluate(model, "random", SHORT, 10, ray=ray) for ray in (address, False))
        assert there == here and 0 < there.settings[0]["replies"]["unreadable_share"] < 1

    def test_the_whole_table_on_a_cluster(self, address, tiny_run, tmp_path):
        players, teams = ["racer", "random"], Rules(teams=2, marbles=1)
        brief = {"evaluation.games": 2, "td.games": 16}
        for work in [
            lambda ray: payoffs(players, teams, 8, ray=ray).to_dict(),
            lambda ray: cross_play(players, Coalition("race"), teams, 8, ray=ray).to_dict(),
            lambda ray: learning_curve(tiny_run, games=4, ray=ray),
            lambda ray: (
                exploit(
                    tiny_run, out=tmp_path / str(bool(ray)), steps=512, games=4, settings=brief, threads=1, ray=ray
                ).champion
            ),
        ]:
            assert work(address) == work(False)
        assert stored_tensors(tmp_path / "True") == stored_tensors(tmp_path / "False")

    def test_seeds_trained_on_a_cluster_equal_the_local_ones(self, cli, address, tmp_path, tiny_run):
        arguments = ["train", "two-player", *settings(*TINY_RUN), "--seeds", "0,1", "--out", "sweep", "--json"]
        summary = cli(*arguments, "--ray", address).json()
        assert len(summary["settings"][0]["results"][0]["win_rates"]) == 2
        remote, local = (
            load_checkpoint(folder / "latest.safetensors").tensors for folder in (tmp_path / "sweep/seed-0", tiny_run)
        )
        assert remote["policy.0.weight"].tobytes() == local["policy.0.weight"].tobytes()

    def test_a_sweep_of_a_users_network_goes_on_on_a_cluster(self, cli, address, write_module):
        layers = "nn.Linear(size, 4), nn.Tanh(), nn.Linear(4, rules.sides)"
        write_module("far_nets", f"from torch import nn\ndef make(rules, size):\n    return nn.Sequential({layers})")
        arguments = ["train", "champion-two", *settings(*TINY_RUN, "network=far_nets:make"), "--seeds", 0]
        assert cli(*arguments, "--set", "steps=1024", "--out", "there").code == 0
        shutil.copytree("there", "here")
        assert cli(*arguments, "--out", "there", "--resume", "--ray", address).code == 0
        assert cli(*arguments, "--out", "here", "--resume").code == 0
        assert stored_tensors("there/seed-0") == stored_tensors("here/seed-0")

    def test_a_users_module_is_sent_along(self, cli, address, tmp_path):
        (tmp_path / "travelling_agent.py").write_text("def act(observations, masks):\n    return masks.argmax(1)\n")
        arguments = ["travelling_agent:act", "--opponents", "random", "--marbles", 2, "--games", 40, "--json"]
        assert cli("evaluate", "--ray", *arguments).json() == cli("evaluate", *arguments).json()

    def test_a_worker_that_dies_costs_only_its_own_task(self, address, tmp_path):
        def work(folder, task):
            with open(f"{folder}/{task}", "a") as attempts:
                first = attempts.tell() == 0
                attempts.write("x")
            if task == 2 and first:
                os.kill(os.getpid(), signal.SIGKILL)
            return task * task

        with ray_workers(address) as workers:
            assert list(workers.map(work, str(tmp_path), range(5))) == [0, 1, 4, 9, 16]
        assert [(tmp_path / str(task)).read_text() for task in range(5)] == ["x", "x", "xx", "x", "x"]

    def test_a_task_gets_the_gpu_that_it_asks_for(self, address):
        with ray_workers(address) as workers:
            assert list(workers.map(lambda *_: len(ray.get_gpu_ids()), None, [0], gpus=1)) == [1]


def test_an_address_where_nothing_listens(cli):
    assert cli("evaluate", "expert", "--ray", "127.0.0.1:1").refused("No Ray cluster")


def test_a_ray_without_the_private_parts_that_we_use_is_refused(cli, monkeypatch):
    monkeypatch.delattr("ray._private.services.start_api_server")
    assert cli("evaluate", "expert", "--ray").refused("start_api_server", "give its address")


def test_a_local_ray_stays_on_loopback_and_leaves_the_programs_settings_alone(cli, monkeypatch):
    def settings_now():
        handler, level = signal.getsignal(signal.SIGTERM), logging.getLogger("ray").level
        return dict(os.environ), handler, level, random.getstate(), ray_constants.ENABLE_RAY_CLUSTER

    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "the user's")
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    before = settings_now()
    with local_ray():
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        assert not any("dashboard.py" in " ".join(child.cmdline()) for child in psutil.Process().children())
        for device, words in ("cuda", "No node of this Ray has a GPU"), ("cuda:1", 'Use "cuda"'):
            assert cli("train", "two-player", "--set", f"device={device}", "--ray").refused(words)
    assert settings_now() == before
