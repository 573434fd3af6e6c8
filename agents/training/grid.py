"""The cells of a sweep, from `--grid` and `--seeds`."""

from __future__ import annotations

import itertools
import json
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aggravation_env import InputError

from .overrides import Override
from .toml_text import parse_toml, parse_value, split_values
from .typed import plain_key

MAX_RUNS = 1000


class Cell(NamedTuple):
    settings: tuple[str, ...]  # "key=value", as the summary shows them
    folder: Path  # within the sweep's; each seed has a folder in it
    overrides: list[Override]


def _choices(axis: str) -> dict[str, Override]:
    """From "key=a,b". Stored sweeps have the labels in their folders' names, so those cannot change."""
    key, equals, text = axis.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--grid takes key=value,value, such as ppo.epochs=1,2, not {axis!r}.")
    texts = split_values(text)
    try:
        values = parse_toml(f"values = [{text}]")["values"]
        labels = [typed if "{" in typed else json.dumps(value) for typed, value in zip(texts, values, strict=True)]
    except (ValueError, TypeError):
        values, labels = [parse_value(typed) for typed in texts], texts
    return {f"{key.strip()}={label}": (key, value) for label, value in zip(labels, values, strict=True)}


def cells_of(grid: Sequence[str], seeds: Sequence[int], overrides: list[Override]) -> list[Cell]:
    """One for each run. The seeds of one combination of settings come together."""
    axes = [_choices(axis) for axis in grid]
    varied = [plain_key(axis.partition("=")[0]) for axis in grid] + (["seed"] if seeds else [])
    for key in varied:
        if varied.count(key) > 1:
            raise InputError(f"{key} is varied twice, by --grid or --seeds. List all of its values in one of them.")
        if any(plain_key(fixed) == key for fixed, _ in overrides):
            warnings.warn(f"--set {key} has no effect, since the sweep varies it.", stacklevel=2)
    each_seed = [[("seed", seed)] for seed in dict.fromkeys(seeds)] or [[]]
    combinations = list(itertools.islice(itertools.product(*axes), MAX_RUNS + 1))
    if not 0 < len(combinations) * len(each_seed) <= MAX_RUNS:
        raise InputError(f"A sweep has 1 to {MAX_RUNS} runs. Give fewer seeds or values, and at least one of each.")
    cells = []
    for number, labels in enumerate(combinations):
        folder = re.sub(r"[^\w.=-]+", "_", "-".join([f"{number:02}", *labels]))[:100] if labels else ""
        chosen = [axis[label] for axis, label in zip(axes, labels, strict=True)]
        cells += [Cell(labels, Path(folder), [*overrides, *chosen, *seed]) for seed in each_seed]
    return cells
