"""Helpers that several test files share."""

import contextlib
import functools
import io
import itertools
import json
import random
import re
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from packaging.version import Version

from aggravation_env import Board, Game, GameBatch, Observation, Record, Rules, States, Turn, make_player, text
from aggravation_env.formats.checkpoint import load_checkpoint

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
V1 = "aggravation_env:Aggravation-v1"

TABLES = [
    *({"players": players, "arms": 4} for players in (2, 3, 4)),
    *({"players": players, "arms": 6} for players in (2, 3, 4, 5, 6)),
    {"players": 4, "arms": 4, "teams": 2},
    {"players": 4, "arms": 6, "teams": 2},
    {"players": 6, "teams": 2},
    {"players": 6, "teams": 3},
]
_SWITCHES = {
    "star_exit": ("any", "home"),
    "center_exit": ("any", "home"),
    "shortcuts": (True, False),
    "safe_stars": (False, True),
    "unused_six_rolls_again": (True, False),
}
VARIANTS = [dict(zip(_SWITCHES, values, strict=True)) for values in itertools.product(*_SWITCHES.values())]

SHORT_GAME = "--players 2 --marbles 1 --seed 11 --opponents expert"  # for `play`: lost after ten first moves

# A whole run in a second or two.
TINY_RUN = [
    "steps=4096",
    "threads=1",
    "ppo.games=32",
    "ppo.batch_size=256",
    "ppo.rollout=32",
    "td.games=32",
    "td.batch_size=256",
    "evaluation.checkpoints=2",
    "evaluation.games=40",
    "evaluation.final_games=40",
    "evaluation.playoff_games=40",
]


def tiny(algorithm="ppo", **changes):
    """The same as a dict for `train`, for two players. In a keyword, __ stands for a dot."""
    pairs = (setting.split("=") for setting in TINY_RUN)
    own = {key: int(value) for key, value in pairs if key.partition(".")[0] not in {"ppo", "td"} - {algorithm}}
    changed = {key.replace("__", "."): value for key, value in changes.items()}
    return {"algorithm": algorithm, "rules.players": 2, "evaluation.report": "random", **own, **changed}


def tiny_learner(algorithm="ppo", **changes):
    from aggravation_agents.config.reading import config_from, overrides_from
    from aggravation_agents.training.job import Job
    from aggravation_agents.training.learner import Learner

    return Learner(Job.load(config_from({}, "a test", overrides_from(tiny(algorithm, **changes)))))


def stored_tensors(folder, name="latest.safetensors"):
    return {key: tensor.tobytes() for key, tensor in load_checkpoint(Path(folder, name)).tensors.items()}


def files_in(folder):
    """To show that nothing has changed, not even a file's date."""
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(folder).rglob("*") if path.is_file()}


def stop_at(steps):
    """A callback for `train`."""
    return lambda progress: progress.steps < steps


def settings(*overrides):
    return [word for override in overrides for word in ("--set", override)]


def needs_gymnasium(version):
    if Version(gymnasium.__version__) < Version(version):
        pytest.skip(f"this needs Gymnasium {version}")


def same(one, other):
    """Equality through dicts, lists, tuples and arrays."""
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    return np.array_equal(one, other) if isinstance(one, np.ndarray) else one == other


class FirstMove:
    def __init__(self):
        self.seen = []

    def choose(self, game):
        self.seen.append(game)
        return game.legal_moves()[0]


def first_legal(masks):
    return np.asarray(masks).argmax(axis=-1)


def random_legal(masks, generator):
    return (masks * (1 + generator.random(masks.shape))).argmax(axis=-1)


def random_game(rules, seed):
    """Yields the live game at every roll of a random game."""
    game, chooser = Game(rules, seed), random.Random(seed)
    while not game.winners:
        yield game
        moves = game.legal_moves()
        game.play(chooser.choice(moves)) if moves else game.pass_roll()


def sampled_states(rules, count):
    """Decisions from all stages of random games."""
    batch = GameBatch(rules, count, seed=0)
    for _ in range(150):
        batch.step(batch.random_actions())
    return batch.states


@functools.cache
def many_decisions(rules):
    """4,096 positions with a choice, from all stages of random games."""
    batch, found = GameBatch(rules, 128, seed=1, skip_forced=True), []
    for step in range(32 * 6):
        batch.step(batch.random_actions())
        found += [batch.states] * (step % 6 == 5)
    return States.concatenate(found)


def best_legal(scores, states):
    return np.where(states.action_masks() == 1, np.asarray(scores), -np.inf).argmax(axis=1)


def recorded_game(rules=None, seed=0, names=None, player="racer"):
    rules = rules or Rules(players=2)
    game, chooser, turns = Game(rules, seed), make_player(player, rules, seed), []
    while not game.winners:
        move = chooser.choose(game) if game.legal_moves() else None
        turns.append(Turn(game.player, game.roll, move))
        game.play(move) if move else game.pass_roll()
    return Record(rules, names or [player] * rules.players, turns)


def python(code, *arguments, **options):
    """The stdout of some code in a process of its own, which must succeed."""
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def without(*packages):
    """Code that hides packages as if they were not installed. A None in sys.modules would confuse SciPy."""
    return f"""
import sys

class Missing:
    def find_spec(name, *_):
        if name in {packages}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Missing)
"""


def command(*arguments):
    return [sys.executable, "-m", "aggravation_agents", *map(str, arguments)]


class Outcome:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def refused(self, *words):
        assert self.code == 2, (self.out, self.err)
        assert "Traceback" not in self.err
        for word in words:
            assert word in self.err
        return True


def damaged_copies(data, count, seed):
    """Seeded variations of a file: cut off, bytes changed, a piece dropped or repeated."""
    chooser = random.Random(seed)
    for _ in range(count):
        at = chooser.randrange(min(len(data), chooser.choice([200, 2000, len(data)])))
        length = chooser.randint(1, 12)
        noise = bytes(chooser.choice([chooser.randrange(256), *b'0123456789-"[{: \n']) for _ in range(length))
        yield chooser.choice(
            [
                data[:at],
                data[:at] + noise[:1] + data[at + 1 :],
                data[:at] + noise + data[at + length :],
                data[:at] + data[at + length :],
                data[: at + length] + data[at:],
            ]
        )


def run_example(name, *arguments):
    """What an example prints, and its variables. It runs in this process, since torch takes long to import."""
    import torch

    path, threads = str(ROOT / "examples" / f"{name}.py"), torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as out:
        patch.setattr(sys, "argv", [path, *map(str, arguments)])
        variables = runpy.run_path(path, run_name="__main__")
    torch.set_num_threads(threads)
    return out.getvalue(), variables


def example_interval(name, steps):
    """Run an example for a short while. Returns the interval of its win rate against `random`."""
    printed, _ = run_example(name, steps)
    return [float(end) for end in re.search(r"Against random: .*\((.*), (.*)\)", printed).groups()]


def hits(states, actions):
    """A user's reward: a little for each marble that a player sends to Base."""
    rewards = np.zeros((len(states), states.rules.players))
    rewards[np.arange(len(states)), states.player] = 0.1 * (states.moves(actions).aggravates >= 0)
    return rewards


def write_grid(states, player):
    """A user's observation for two players: a row for each, from the observer on, of its holes and the die."""
    marbles = states.marbles[np.arange(len(states))[:, None], (player[:, None] + np.arange(2)) % 2] / 60
    return np.concatenate([marbles, np.broadcast_to(states.roll[:, None, None] / 6, (len(states), 2, 1))], axis=2)


GRID = Observation("Grid", (2, 5), write_grid, low=0, high=1)


def position_in(prompt, rules):
    """The game that a prompt is about, from its words alone."""
    colours, board = ["Blue", "Orange", "Green", "Yellow", "Pink", "Black"], Board(rules)
    you, roll = re.match(r"You are (\w+), and rolled a (\d)", prompt).groups()
    marbles = {}
    for name, start, listed in re.findall(r"^(\w+) \(Start (\d+)\): (.*)", prompt, re.MULTILINE):
        holes = marbles[colours.index(you if name == "You" else name)] = []
        for words in listed.split(", "):
            numbers = [int(number) for number in re.findall(r"\d+", words)]
            if len(numbers) == 2:  # both must tell the same hole
                numbers = [(numbers[0] - int(start) + 1) % board.home, board.home - numbers[1]]
                assert numbers[0] == numbers[1], words
            holes.append(numbers[0] if numbers else {"Base": 0, "Start": 1, "the center": board.center}[words])
    return Game.from_position(rules, [marbles[player] for player in sorted(marbles)], colours.index(you), int(roll))


def reading_player(name, rules, **options):
    """A stand-in for a language model, which finds the move of a built-in player in its prompt."""
    player = make_player(name, rules)

    def reply(prompt):
        move = player.choose(position_in(prompt, rules))
        ends = f"{text.hole_text(rules, move.source)} to {text.hole_text(rules, move.target)}"
        return "That looks best.\n**Answer:** " + re.search(rf"^(\d+)\. .*: {ends}$", prompt, re.MULTILINE)[1]

    return text.TextPlayer(lambda prompts: list(map(reply, prompts)), name="reader", **options)
