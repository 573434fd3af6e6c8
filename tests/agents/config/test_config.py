from pathlib import Path

import numpy as np
import pytest
import tomli_w

from aggravation_agents.config.reading import (
    SHIPPED,
    find_config,
    load_config,
    named_config,
    overrides_from,
    split_values,
)
from aggravation_agents.training.algorithms.td import TD
from aggravation_env import InputError, Rules

PLAIN = 'steps = 1000000\nalgorithm = "td"\n\n[rules]\nplayers = 2\nshortcuts = false\nstar_exit = "home"\n'


def load(tmp_path, content, *overrides):
    path = tmp_path / "mein Lauf é.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(find_config(str(path)), overrides_from(overrides))


def test_shipped_configs_load_by_name():
    for path in SHIPPED.glob("*.toml"):
        assert load_config(find_config(path.stem.upper())) == load_config(path)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("1000000", "1e6"),
        PLAIN.replace("1000000", '"1_000_000"'),
        PLAIN.replace("= 2", "= 2.0").replace("false", '"no"').replace("star_exit", "star-exit"),
        PLAIN.upper(),
        PLAIN.replace("false", "False # it's not True"),
    ],
)
def test_configs_as_people_save_them(tmp_path, content):
    config = load(tmp_path, content)
    assert (config.steps, config.algorithm) == (1_000_000, "td")
    assert config.rules == Rules(players=2, shortcuts=False, star_exit="home")


def test_overrides(tmp_path):
    config = load(
        tmp_path,
        PLAIN,
        "Steps=2e3",
        "rules.players=3",
        "td.hidden=[8, 8]",
        "rules.shortcuts=True",
    )
    assert (config.steps, config.learning.hidden) == (2000, [8, 8])
    assert config.rules == Rules(players=3, star_exit="home")


BOARD = {"player": "bots:act", "observation": "board"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ppo.hidden=64,32", [64, 32]),
        ("ppo.hidden=(64, 32)", [64, 32]),
        ("ppo.hidden=64", [64]),
        ("ppo.hidden=256,128", [256, 128]),
        ("ppo.hidden=8, 128", [8, 128]),
        ("ppo.games=1_024", 1024),
        ("ppo.gamma=1.000", 1),
        ("ppo.shaping=1.125", 1.125),
        ("ppo.opponents=racer=1.125", {"racer": 1.125}),
        ("ppo.games=1.5k", 1500),
        ("ppo.opponents=racer", {"racer": 1}),
        ("ppo.opponents=racer, hunter=3", {"racer": 1, "hunter": 3}),
        ("ppo.opponents={racer=2, hunter=0}", {"racer": 2}),
        ("ppo.opponents={model.zip=2, a.b.zip=1}", {"model.zip": 2, "a.b.zip": 1}),
        ("ppo.opponents=runs/Old.v2=2, bots:act, champion@1", {"runs/Old.v2": 2, "bots:act": 1, "champion@1": 1}),
        (
            "ppo.opponents={'bots:act'={observation='board'}, racer=2}",
            [{**BOARD, "weight": 1}, {"player": "racer", "weight": 2}],
        ),
        ("evaluation.report=expert", ["expert"]),
        ("evaluation.report='expert'", ["expert"]),
        ("evaluation.report=expert,random", ["expert", "random"]),
        ("evaluation.report=[expert, random]", ["expert", "random"]),
        ("evaluation.report={player='bots:act', observation='board'}", [BOARD]),
        ("evaluation.opponent={player='bots:act', observation='board'}", BOARD),
        ("evaluation.opponent={player='a.onnx', output=0}", {"player": "a.onnx", "output": 0}),
        ("evaluation.opponent={'a:b'={method='act'}}", {"player": "a:b", "method": "act"}),
        ("evaluation.opponent=runs/lr=0.1", "runs/lr=0.1"),
    ],
)
def test_settings_as_people_type_them(tmp_path, line, expected):
    (section, name), text = line.partition("=")[0].split("."), line.partition("=")[2]
    for overrides in ([line], {f"{section}.{name}": text}):
        path = find_config("two-player")
        config = load_config(path, overrides_from(overrides))
        assert config.resolved()[section][name] == expected
    # What a run stores reads back the same, in the same order.
    assert str(load(tmp_path, tomli_w.dumps(config.resolved())).resolved()) == str(config.resolved())


def test_a_file_as_people_type_it(tmp_path):
    text = "algorithm = 'ppo'\n[evaluation]\nreport = 'expert'\n"
    text += "[ppo.opponents]\nold.zip = 1\n'runs/a' = 2 # it's a/b = 1\nracer = 0"
    changes = ["ppo.opponents.old.zip=3", 'ppo.opponents."new.zip"=4', "ppo.opponents.runs/a=0"]
    assert load(tmp_path, text).resolved()["evaluation"]["report"] == ["expert"]
    assert load(tmp_path, text).resolved()["ppo"]["opponents"] == {"old.zip": 1, "runs/a": 2}
    assert load(tmp_path, text, *changes).resolved()["ppo"]["opponents"] == {"old.zip": 3, "new.zip": 4}
    shown = load(tmp_path, text, "ppo.opponents.old.zip.observation=board").learning.opponents[0]
    assert (shown.player, shown.weight, shown.observation) == ("old.zip", 1, "board")
    assert load(tmp_path, 'start_from = "it\u2019s"').start_from == "it\u2019s"


@pytest.mark.parametrize(
    ("key", "text"),
    [
        *(("steps", text) for text in ("100.000", "1.000.000", "100,000", "1,024", "2.500", "1.500k")),
        *(("ppo.hidden", text) for text in ("1,024", "1,536", "64,2,048", "1.000")),
        ("evaluation.games", "4.000"),
        ("rules.players", "2.000"),
        ("ppo.opponents.expert", "1.000"),
        ("ppo.opponents", "expert=1,000"),
    ],
)
def test_a_point_or_a_comma_that_could_group_thousands_is_refused(tmp_path, key, text):
    ways = [
        lambda: load(tmp_path, f"{key} = {text}"),
        lambda: load(tmp_path, f'{key} = "{text}"'),
        lambda: load(tmp_path, "seed = 0", f"{key}={text}"),
        lambda: named_config({key: text}, []),
    ]
    for way in ways:
        with pytest.raises(InputError, match=r"thousands|one number or two|line 1|players must be"):
            way()


def test_a_grid_refuses_a_comma_that_could_be_inside_a_number():
    for text in ("100,000", "512,1,024", "1,536", "0,001"):
        with pytest.raises(InputError, match="one number or two"):
            split_values(text)
    for text in ("256,128", "8, 128", "0.1,0.001", "0,100", "1e3,100", "[1,536],[2]", "a1,100"):
        assert len(split_values(text)) == 2


@pytest.mark.parametrize("flag", ["true", "True"])
@pytest.mark.parametrize("quotes", ['"""', "'''"])
def test_a_string_is_kept_as_it_is(tmp_path, quotes, flag):
    text = "a = True\nb\xa0= FALSE # \u201cc\u201d\nruns/a = 1\n" + "a." * 30 + '\nd = "e", True\n'
    config = load(tmp_path, f"start_from = {quotes}\n{text}{quotes}\nevaluation = {{ regret = {flag} }}")
    assert (config.start_from, config.evaluation.regret) == (text, True)


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("algorithm = \u201ctd\u201d", "straight quotes"),
        ("steps\xa0= 5", "not a plain one"),
        ("ppo.opponents = { runs/a = 1 }", "name of a player in quotes"),
        ('start_from = "C:\\Users\\me"', "single quotes"),
        ("steps = 1,000,000", "1_000_000"),
        ("steps = 1M", "Text needs quotes"),
    ],
)
def test_a_slip_in_the_toml_is_refused_with_its_line_and_a_hint(tmp_path, line, hint):
    with pytest.raises(InputError, match=f"line 2.*{hint}"):
        load(tmp_path, f"rules.shortcuts = False\n{line}\n")


def test_a_shipped_config_is_the_same_whatever_is_set():
    with pytest.warns(UserWarning, match=r'\[ppo\] has no effect, since algorithm = "td"'):
        for_both = named_config("strong", overrides_from(["ppo.epochs=1", "td.games=8"]))
    assert for_both == named_config("strong", overrides_from(["td.games=8"]))


@pytest.mark.filterwarnings("ignore:.*has no effect")
@pytest.mark.parametrize(
    "words",
    [["--set", "ppo.epochs=1"], ["--set", "PPO={epochs=1}", "--seeds", "0,1"], ["--grid", "ppo.epochs=1,2"]],
)
def test_changes_that_are_all_for_another_algorithm_are_refused(cli, tmp_path, words):
    brief = "--set=steps=1", "--set=evaluation.games=4", "--set=evaluation.final_games=4"
    assert cli("train", "strong", *words, *brief).refused("ppo", 'algorithm = "td"', "a config for ppo")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("typed", ["10.000", "1,000"])
def test_a_count_in_a_flag_is_refused_if_its_point_may_group_thousands(cli, typed):
    assert cli("evaluate", "expert", "--games", typed).refused(typed, "10_000")


def test_a_users_own_settings_take_the_short_forms():
    class Settings(TD.Settings):
        memory: int = 1
        rates: list[float] = [1.0]  # noqa: RUF012
        template: str = ""

    given = {"algorithm": type("Mine", (TD,), {"name": "mine", "Settings": Settings})}
    changes = ["Mine.Memory=1M", "mine.rates=1e-3,2k", "mine.template={name}"]
    learning = named_config(given, overrides_from(changes))[1].learning
    assert (learning.memory, learning.rates, learning.template) == (10**6, [0.001, 2000], "{name}")


def test_settings_from_python():
    given = {
        "steps": np.int64(7),
        "ppo": {"hidden": (3, 2)},
        "rules": Rules(3),
        "start_from": Path("a"),
        "ppo.Epochs": 1.0,
    }
    config = load_config(find_config("two-player"), overrides_from(given))
    assert (config.steps, config.learning.hidden, config.learning.epochs) == (7, [3, 2], 1)
    assert (config.rules, config.start_from, len(config.learning.opponents)) == (Rules(3), "./a", 4)


def test_a_setting_without_effect_is_named(tmp_path):
    with pytest.warns(UserWarning, match=r"\[ppo\] has no effect"):
        load(tmp_path, PLAIN, "ppo.epochs=1")
    with pytest.warns(UserWarning, match=r"td\.hidden has no effect"):
        load(tmp_path, PLAIN, "network=nets:make", "td.hidden=3")
    with pytest.warns(UserWarning, match="will rise"):
        load(tmp_path, PLAIN, "td.learning_rate=1e-6")
    with pytest.warns(UserWarning, match="no die"):
        load(tmp_path, PLAIN, "algorithm=ppo", "observation=values")


@pytest.mark.parametrize(
    ("content", "overrides", "words"),
    [
        ("stpes = 5", [], "Did you mean 'steps'"),
        (PLAIN, ["ppo.epoks=1"], "Did you mean 'epochs'"),
        (PLAIN, ["players=2"], "rules.players"),
        (PLAIN, ["rules.marble=2"], "Did you mean 'marbles'"),
        (PLAIN, ["steps"], "key=value"),
        (PLAIN, ["steps.x=1"], "not a table"),
        (PLAIN, ["steps=1.5"], "steps = 1.5"),
        (PLAIN, ["steps=true"], "number"),
        (PLAIN, ["td.learning_rate=nan"], "learning_rate"),
        (PLAIN, ["td.games=65536", "td.rollout=4096"], "games times rollout"),
        (PLAIN, ["algorithm=pop"], "Did you mean 'ppo'"),
        (PLAIN, ["algorithm=json:dumps"], "not a subclass"),
        (PLAIN, ["network=trak"], "Did you mean 'track'"),
        (PLAIN, ["network=track"], "is a policy"),
        (PLAIN, ["observation=bored"], "Did you mean 'board'"),
        (PLAIN, ["td.observation=board"], "outside any section"),
        (PLAIN, ["ppo.opponents={racer=0}"], "weight above 0"),
        (PLAIN, ["ppo.opponents={racer=-1}"], "greater than or equal to 0"),
        (PLAIN, ["ppo.opponents=racer=-1"], "greater than or equal to 0"),
        (PLAIN, ["ppo.opponents={a.zip={trust_pickle=true}}"], "'trust_pickle'"),
        (PLAIN, ["ppo.opponents={racer={weight=1, observaton='board'}}"], "Did you mean 'observation'"),
        (PLAIN, ["evaluation.opponent=self"], "only an opponent in training"),
        (PLAIN, ["evaluation.opponent={racer=2}"], "a weight is only"),
        (PLAIN, ["ppo.opponents={runs/a=1}"], "name of a player in quotes"),
        (PLAIN, ["task=dual"], "Did you mean 'duel'"),
        (PLAIN, ["format=4"], "upgrade"),
        ("steps = 1\nSTEPS = 2", [], "twice"),
        ("steps = ", [], "not a valid TOML"),
        ("", [], "no settings"),
        pytest.param("a = " + "[" * 5000 + "]" * 5000, [], "nested", id="deep list"),
        pytest.param("a." * 300_000 + "a = 1", [], "nested", id="deep key"),
        pytest.param('\\"""' * 200_000, [], "not a valid TOML", id="open strings"),
        pytest.param("#" * 2_000_000, [], "too large", id="large"),
        (b"\xff\x01\x02", [], "UTF-8"),
    ],
)
def test_bad_configs_are_explained(tmp_path, content, overrides, words):
    with pytest.raises(ValueError, match=words):
        load(tmp_path, content, *overrides)


@pytest.mark.parametrize("words", [["--grid", "ppo.batch_size=16,384"], ["--seeds", "1,000"]])
def test_a_sweep_refuses_a_comma_that_may_group_thousands(cli, words):
    assert cli("train", "quick", *words, "--set", "unknown=1").refused("one number or two")
