import re
import shlex
import tomllib

import pytest
import typer

from aggravation_agents.cli import _with_ray_address, app
from aggravation_agents.config.reading import config_from, load_config
from aggravation_agents.config.schema import ALGORITHMS
from aggravation_env import read_record
from support import ROOT, TINY_RUN, settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    lines += re.findall(r"`(aggravation \w+ [^`]*)`", page.read_text(encoding="utf-8"))
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("aggravation ")]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    text, printed = page.read_text(encoding="utf-8"), []
    for block in blocks(page, "python"):
        exec(block, {"__name__": "example"})
        printed.append(capsys.readouterr().out)
        if f"{block}```\n\nIt prints:" in text:
            assert f"{block}```\n\nIt prints:\n\n```text\n{printed[-1]}```" in text
    assert any(printed)


def test_the_readmes_commands_run(cli):
    shortened = {"evaluate": ["--games", 40], "tournament": ["--games", 20], "benchmark": ["--games", 20]}
    assert cli("train", "quick", *settings(*TINY_RUN)).code == 0  # what `make train` does
    found = [words for words in commands(PAGES[0]) if "--web" not in words]
    assert len(found) >= 3
    for words in found:
        assert cli(*words, *shortened.get(words[0], [])).code == 0, words


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    group = typer.main.get_command(app)
    for name, *words in commands(page):
        assert group.commands[name].make_context(name, _with_ray_address(words)).params
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def test_the_sample_config_trains_and_the_sample_record_loads(cli, tmp_path):
    (tmp_path / "mine.toml").write_text(blocks(ROOT / "docs" / "training.md", "toml")[0])
    (tmp_path / "record").write_text(blocks(ROOT / "docs" / "replay.md", "text")[0])
    assert cli("train", "mine.toml", *settings(*TINY_RUN)).code == 0
    assert load_config(tmp_path / "runs/mine/config.toml").resolved()["ppo"]["opponents"]["self"] == 2
    assert read_record(tmp_path / "record").final_position().marbles[1] == [0, 0, 0, 6]


def test_the_manual_lists_every_setting_with_its_default():
    page = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `([\w.]+)` \| (?:`([^`]*)` )?\|", page, re.MULTILINE))
    for algorithm in ALGORITHMS:
        needed = {"mixed_td": {"vary": {"players": 4}}} if algorithm == "mixed_td" else {}
        defaults = config_from({"algorithm": algorithm, **needed}, "the defaults").resolved()
        del defaults["rules"], defaults["algorithm"]
        for key, value in defaults.items():
            for name, default in value.items() if isinstance(value, dict) else [(key, value)]:
                text = listed.get(f"{key}.{name}", listed.get(f"{key.removeprefix('mixed_')}.{name}", listed.get(name)))
                assert text == "" or tomllib.loads(f"value = {text}")["value"] == default, (key, name)
