import pytest

from aggravation_agents.training.config_file import SHIPPED, find_config, load_config
from aggravation_env import Rules

PLAIN = 'steps = 1000000\nalgorithm = "td"\n\n[rules]\nplayers = 2\nshortcuts = false\nstar_exit = "home"\n'


def load(tmp_path, content, *overrides):
    path = tmp_path / "mein Lauf é.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(find_config(str(path)), overrides)


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_configs_load_by_name(path):
    assert load_config(find_config(path.stem.upper())) == load_config(path)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        ("# café\n" + PLAIN).encode("cp1252"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("1000000", "1e6"),
        PLAIN.replace("1000000", '"1_000_000"'),
        PLAIN.replace("= 2", "= 2.0").replace("false", '"no"').replace("star_exit", "star-exit"),
        PLAIN.upper(),
        PLAIN.replace(" ", "\xa0"),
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
        "ppo.opponents=racer",
        "rules.shortcuts=True",
    )
    assert (config.steps, config.td.hidden, config.ppo.opponents) == (2000, [8, 8], {"racer": 1})
    assert config.rules == Rules(players=3, star_exit="home")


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
        (PLAIN, ["format=2"], "upgrade"),
        ("steps = 1\nSTEPS = 2", [], "twice"),
        ("steps = ", [], "not a valid TOML"),
        ("", [], "no settings"),
        pytest.param("a = " + "[" * 5000 + "]" * 5000, [], "nested", id="deep list"),
        pytest.param("a." * 300_000 + "a = 1", [], "nested", id="deep key"),
        pytest.param("#" * 2_000_000, [], "too large", id="large"),
        (b"\x00\x01\x02", [], "not text"),
    ],
)
def test_bad_configs_are_explained(tmp_path, content, overrides, words):
    with pytest.raises(ValueError, match=words):
        load(tmp_path, content, *overrides)
