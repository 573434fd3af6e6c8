"""Ctrl-C. `benchmarks/interrupts.py` times it; here the work would otherwise not end for hours."""

import os
import signal
import subprocess
import threading
import time

import pytest

from aggravation_agents import evaluate, train
from aggravation_agents.training.learner import Learner
from aggravation_agents.training.loop import Judge
from aggravation_env import make_player
from support import command, stored_tensors, tiny


def test_searches_on_other_threads_stop(monkeypatch):
    player, asked = make_player("champion@4"), threading.Event()

    def act(states):
        if not asked.is_set():
            asked.set()
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return type(player)._act(player, states)

    monkeypatch.setattr(player, "_act", act)
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        evaluate(player, games=10**6, threads=2)
    assert threading.active_count() <= threads


def test_a_command_ends_even_if_a_users_code_does_not(tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import time\nclass Agent:\n thread_safe = True\n def act(self, states):\n"
        "  print('asked', flush=True)\n  time.sleep(10**4)"
    )
    arguments = command("evaluate", "stuck:Agent", "--threads", 2)
    with subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "asked" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()


@pytest.mark.parametrize(("owner", "method", "saved"), [(Learner, "iterate", "2,048"), (Judge, "validate", "4,096")])
def test_training_does_not_wait_for_slow_work_and_still_resumes_exactly(tmp_path, monkeypatch, owner, method, saved):
    config, original, calls = tiny(ppo__opponents={"self": 1}, ppo__shaping=0), getattr(owner, method), []
    train(config, out=tmp_path / "whole")

    def slow(*arguments):
        calls.append(1)
        if len(calls) == 3:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(10**4)
        return original(*arguments)

    monkeypatch.setattr(owner, method, slow)
    with pytest.raises(KeyboardInterrupt, match=f"Saved at {saved} steps"):
        train(config, out=tmp_path / "broken")
    train(resume=tmp_path / "broken")
    assert stored_tensors(tmp_path / "broken") == stored_tensors(tmp_path / "whole")
