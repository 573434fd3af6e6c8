"""`help()` is enough to use every public name, and the reference page says the same."""

import ast
import dataclasses
import inspect
import re
import runpy

import pytest

import aggravation_agents
import aggravation_env
from aggravation_env import EnvOptions, InputError, Rules, aggravation_v0
from support import ROOT

make_api = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
PUBLIC = {name: thing for _, name, thing in make_api["public_names"]()}


@pytest.mark.parametrize("name", PUBLIC)
def test_docstrings_name_every_argument_and_field(name):
    thing = PUBLIC[name]
    members = make_api["members_of"](thing) if inspect.isclass(thing) else {}
    for label, entry in {name: thing, **members}.items():
        assert make_api["description"](entry), label
        bases = entry.__mro__ if dataclasses.is_dataclass(entry) else [entry]  # a field is explained where it is added
        text = "\n".join(map(make_api["description"], bases))
        words = [parameter.name for parameter in make_api["parameters"](entry) if parameter.name != "options"]
        words += [field.name for field in dataclasses.fields(entry)] if dataclasses.is_dataclass(entry) else []
        words += getattr(entry, "_fields", ())
        assert [word for word in words if not re.search(rf"`{word}`|^ +{word}:", text, re.MULTILINE)] == [], label


def test_constants_are_explained():
    constants = [name for name in aggravation_env.__all__ if name.isupper()]
    assert [name for name in constants if f"{name}:" in aggravation_env.__doc__] == constants != []


def test_the_reference_is_up_to_date():
    assert make_api["PAGE"].read_text(encoding="utf-8") == make_api["page"](), "Run `make docs`."


GYMNASIUM = ["AggravationEnv", "AggravationVectorEnv", "make_sb3_env"]
PETTINGZOO = ["AggravationAEC", "AggravationParallel", *(f"aggravation_v0.{name}" for name in aggravation_v0.__all__)]
OTHER_MAKERS = ["AggravationTextEnv", "configure_rllib", "make_tianshou_env", "make_torchrl_env", "write_dataset"]


@pytest.mark.parametrize("name", [*GYMNASIUM, *PETTINGZOO, *OTHER_MAKERS])
def test_help_leads_to_the_options(name):
    assert "`EnvOptions`" in make_api["description"](PUBLIC[name])


@pytest.mark.parametrize("name", [*GYMNASIUM, *PETTINGZOO])
def test_an_environment_takes_exactly_the_options_that_help_leads_to(name):
    parameters = inspect.signature(PUBLIC[name]).parameters.values()
    defaults = {entry.name: entry.default for entry in parameters if entry.default is not entry.empty}
    PUBLIC[name](**defaults | vars(EnvOptions()) | vars(Rules())).reset()
    for word in ("shaping", "observation", "players", *defaults):
        with pytest.raises(InputError, match=f"unexpected keyword argument '{word}z'. Did you mean '{word}'") as caught:
            PUBLIC[name](**{f"{word}z": 1})
        assert isinstance(caught.value, TypeError)


def test_both_packages_offer_the_same_resolver():
    assert aggravation_agents.load_player is aggravation_env.load_player


def test_the_examples_import_only_public_names():
    sources = [path.read_text() for path in (ROOT / "examples").glob("*.py")]
    imports = [node for text in sources for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom)]
    ours = [(node.module, name.name) for node in imports for name in node.names if "aggravation" in node.module]
    public = {(package.__name__, name) for package in make_api["PACKAGES"] for name in package.__all__}
    assert ours
    assert set(ours) <= public
