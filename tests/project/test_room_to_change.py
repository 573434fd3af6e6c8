"""What a later release will do: add a rule option, and add a field to the game record."""

import dataclasses
import inspect
import shutil

import typer

from aggravation_agents.cli import app
from aggravation_env import Rules, aggravation_v0
from aggravation_env.engine.tables import tables_for
from support import DATA, ROOT, python

OTHER_VALUES = {
    "players": 3,
    "arms": 6,
    "marbles": 2,
    "star_exit": "home",
    "center_exit": "home",
    "shortcuts": False,
    "safe_stars": True,
    "unused_six_rolls_again": False,
    "teams": 2,
}

# The option lets a marble start on a 2 as well.
EDITS = [
    ("rules.py", "    teams: int | None\n", "    teams: int | None\n    easy_start: bool\n"),
    ("rules.py", "        **unknown: Any,", "        easy_start: bool = False,\n        **unknown: Any,"),
    ("rules.py", "            teams=teams,", "            teams=teams,\n            easy_start=easy_start,"),
    ("board.py", "if roll in STARTING_ROLLS:", "if roll in STARTING_ROLLS or (roll == 2 and self.rules.easy_start):"),
    ("engine/layout.py", '        ("turns", "i4"),', '        ("sixes", "i8"),\n        ("turns", "i4"),'),
]

LATER = """
import pathlib, shutil, sys
import pytest
import aggravation_env as ours
from aggravation_agents import tournament
from aggravation_agents.cli import main
from aggravation_env.engine.features.marble_sets import racing_tables
from aggravation_env.solver import read_solution

formats, one, two = pathlib.Path(sys.argv[1]), ours.Rules(2, marbles=1), ours.Rules(2)
assert pathlib.Path(ours.__file__).is_relative_to(pathlib.Path.cwd())

solution = read_solution(formats / "solution-1.safetensors", one)
assert solution.cache_path.name == "solution-v1-b05881b8bbc31f8d.safetensors"
assert read_solution(formats / "solution-1.safetensors", one.replace(easy_start=True)) is None
assert str(ours.read_record(formats / "record-1.txt")) == (formats / "record-1.txt").read_text()
pathlib.Path("matches").mkdir()
shutil.copy(formats / "tournament-1.json", "matches/matches.json")
tournament(["racer", "hunter"], two, 100, out="matches")
with pytest.raises(ValueError, match="other rules"):
    tournament(["racer", "hunter"], two.replace(easy_start=True), 100, out="matches")

rolls = [racing_tables(one.replace(easy_start=easy))["solitaire"][0, 0] for easy in (False, True)]
assert rolls[1] < rolls[0] - 0.5
assert "champion" in ours.player_names(two)
for name in ("champion", "champion-v1", "champion-v2"):
    assert name not in ours.player_names(two.replace(easy_start=True))
    with pytest.raises(ValueError, match="no weights"):
        ours.make_player(name, two.replace(easy_start=True))

shutil.copytree(formats / "run-1", "run")
main(["train", "--resume", "run", "--set", "steps=1024", "--json"])
"""


def test_every_rule_option_reaches_the_engine_the_environments_and_the_commands():
    assert list(OTHER_VALUES) == [option.name for option in dataclasses.fields(Rules)]
    commands = typer.main.get_command(app).commands
    for name, value in OTHER_VALUES.items():
        rules = Rules(**{"arms": 4, name: value})
        fields = set(tables_for(rules).dtype.names) - {"solitaire"}
        assert any((tables_for(rules)[field] != tables_for(Rules())[field]).any() for field in fields), name
        assert name in inspect.signature(aggravation_v0.env).parameters
        assert getattr(aggravation_v0.env(**{name: value}).rules, name) == value
        for command in ("evaluate", "tournament", "solve", "play"):
            assert name in [option.name for option in commands[command].params]


def test_stored_files_outlive_one_more_option_and_one_more_field(tmp_path):
    package = tmp_path / "aggravation_env"
    shutil.copytree(ROOT / "aggravation_env", package, ignore=shutil.ignore_patterns("__pycache__"))
    for file, old, new in EDITS:
        text = (package / file).read_text()
        assert text.count(old) == 1, (file, old)
        (package / file).write_text(text.replace(old, new))
    assert '"steps": 1024' in python(LATER, DATA / "formats", cwd=tmp_path)
