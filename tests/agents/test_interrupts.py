"""Ctrl-C. `benchmarks/interrupts.py` times it; here the work would otherwise not end for hours."""

import os
import signal
import subprocess
import threading
import time

import pytest

from aggravation_agents import evaluate, train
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


class Slow:
    """An opponent that, once it is told to, sends some signals and then takes for ever."""

    signals = 0

    def act(self, states):
        for _ in range(self.signals):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.01)
        time.sleep(10**4 if self.signals else 0)
        return states.action_masks().argmax(1)


def test_training_stops_in_slow_work_and_still_resumes_exactly(tmp_path):
    """An evaluation ends at the first Ctrl-C, and an update at the second."""
    trains, judges = Slow(), Slow()
    config = tiny(steps=6144, ppo__opponents=[trains, "self"], evaluation__opponent=judges, evaluation__checkpoints=3)
    train(config, out=tmp_path / "whole")
    for slow, signals, after, saved in (trains, 2, 2048, "2,048"), (judges, 1, 4096, "6,144"):

        def slow_down(progress, slow=slow, signals=signals, after=after):
            slow.signals = signals * (progress.steps == after)

        with pytest.raises(KeyboardInterrupt, match=f"Saved at {saved} steps"):
            train(config, out=tmp_path / "broken", resume=slow is judges, callback=slow_down)
        slow.signals = 0
    train(config, resume=tmp_path / "broken")
    assert stored_tensors(tmp_path / "broken") == stored_tensors(tmp_path / "whole")
