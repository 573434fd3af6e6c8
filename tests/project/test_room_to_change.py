"""What a later release will do: add a rule option, and add a field to the record of a game."""

import dataclasses

import numpy as np
import pytest
import typer

from aggravation_agents.cli import app
from aggravation_env import GameBatch, InputError, Rules, aggravation_v0, make_player
from aggravation_env.engine.tables import tables_for
from aggravation_env.formats.rules import stored_rules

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


def test_every_rule_option_reaches_the_engine_the_environments_and_the_commands():
    assert list(OTHER_VALUES) == [option.name for option in dataclasses.fields(Rules)]
    commands = typer.main.get_command(app).commands
    for name, value in OTHER_VALUES.items():
        rules = Rules(**{"arms": 4, name: value})
        fields = set(tables_for(rules).dtype.names) - {"solitaire"}
        assert any((tables_for(rules)[field] != tables_for(Rules())[field]).any() for field in fields), name
        assert getattr(aggravation_v0.env(**{name: value}).rules, name) == value
        for command in ("evaluate", "tournament", "solve", "play", "grade", "dataset"):
            assert name in [option.name for option in commands[command].params]


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class LaterRules(Rules):
    easy_start: bool

    def __init__(self, players=4, easy_start=False, **options):
        super().__init__(players, **options)
        vars(self).update(easy_start=easy_start)


def test_a_later_option_is_stored_only_where_it_is_set(monkeypatch):
    """So the files, the cache keys and the tournaments of earlier releases still fit."""
    today = stored_rules(Rules(2, marbles=1))
    monkeypatch.setattr("aggravation_env.rules.Rules", LaterRules)
    assert stored_rules(LaterRules(2, marbles=1)) == today
    assert stored_rules(LaterRules(2, marbles=1, easy_start=True)) == today | {"easy_start": True}


def test_the_champions_refuse_a_later_option(monkeypatch):
    monkeypatch.setattr("aggravation_env.rules.Rules", LaterRules)
    assert make_player("champion-v2", LaterRules(2)).name == "champion-v2"
    for name in ("champion", "champion-v2"):
        with pytest.raises(InputError, match="no weights"):
            make_player(name, LaterRules(2, easy_start=True))


def test_a_field_that_saved_games_lack_is_zero():
    batch, later = GameBatch(size=8, seed=0), GameBatch(size=8, seed=1)
    for _ in range(20):
        batch.step(batch.random_actions())
    arrays = batch.state_dict()
    assert arrays.pop("decided").all()
    later.load_state_dict(arrays)
    loaded = later.state_dict()
    assert not loaded.pop("decided").any()
    assert all(np.array_equal(loaded[name], arrays[name]) for name in arrays)
