"""Print the lower bounds of pyproject.toml as exact pins, for `make test-lowest`."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
for group in [project["dependencies"], *project["optional-dependencies"].values()]:
    print(*(requirement.replace(">=", "==") for requirement in group if ">=" in requirement), sep="\n")
