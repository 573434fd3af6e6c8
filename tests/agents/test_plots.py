"""Names in other scripts than Latin, in plots and in tables."""

import os

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

from aggravation_agents.cli.output import print_table
from support import python

RARE = "\U00030edd"  # a Chinese character that few fonts have
EVERY_PLOT = f"""
import types, warnings
from pathlib import Path
import numpy as np
from aggravation_agents import plots

name = "run-{ascii(RARE)[1:-1]}"
rated = types.SimpleNamespace(player=name, rating=1, interval=(0, 2), steps=1)
table = types.SimpleNamespace(rates=np.ones((1, 1)), players=[name], with_itself=0.5)
with warnings.catch_warnings(record=True) as caught:
    plots.plot_ratings([rated], Path("ratings.svg"))
    plots.plot_strength({{name: [rated]}}, Path("strength.svg"))
    plots.plot_cross_play(table, Path("table.svg"))
    plots.plot_learning_curve([dict(steps=1, win_rate=1, low=0, high=1, games=1)], name, 0.5, Path("curve.svg"))
print(*(warning.message for warning in caught), sep="\\n", end="")
"""


def install_font(folder):
    builder, pen = FontBuilder(1000, isTTF=True), TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in (500, 700), (1000, 0):
        pen.lineTo(corner)
    pen.closePath()
    builder.setupGlyphOrder([".notdef", "rare"])
    builder.setupCharacterMap({ord(RARE): "rare"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "rare": pen.glyph()})
    builder.setupHorizontalMetrics(dict.fromkeys([".notdef", "rare"], (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Rare", "styleName": "Regular", "psName": "Rare", "fullName": "Rare"})
    builder.setupOS2()
    builder.setupPost()
    folder.mkdir()
    builder.save(folder / "rare.ttf")


@pytest.mark.parametrize("has_font", [True, False])
def test_a_plot_draws_a_chinese_name_or_its_codes(tmp_path, has_font):
    if has_font:
        install_font(tmp_path / "fonts")
    python("import matplotlib.font_manager")  # so that its stored list of fonts lacks this one
    warned = python(EVERY_PLOT, cwd=tmp_path, env={**os.environ, "XDG_DATA_HOME": str(tmp_path)}).splitlines()
    pictures = [path.read_text() for path in tmp_path.glob("*.svg")]
    assert [('"#Rare-' in text, "U00030edd" in text) for text in pictures] == [(has_font, not has_font)] * 4
    assert {line[:17] for line in warned} == (set() if has_font else {"No installed font"})


def test_a_table_allows_for_wide_characters(capsys):
    print_table(["player", "games"], [["模型模型", 1], ["a", 2]])
    assert capsys.readouterr().out.splitlines()[2:] == ["模型模型      1", "a             2"]
