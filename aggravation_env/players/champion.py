"""The trained value networks that ship in the package.

Results against a champion get cited, so its weights never change: stronger ones take a new name.
"""

from __future__ import annotations

import functools

from ..common.champion_files import V1, V1_FILES, V2, champion_checkpoint
from ..common.checks import InputError
from ..rules import Rules, stated_options
from .networks import Network, ValueNetwork
from .pooled import PooledNetwork

# v1 was not trained for these options, but has been measured under them. Any other must match.
_V1_TOLERATES = ("star_exit", "center_exit", "shortcuts", "safe_stars", "unused_six_rolls_again")
# v2 was trained for all values of these. An option that is added later must be at its default.
_V2_OPTIONS = ("players", "arms", "teams", "marbles", *_V1_TOLERATES)


def _v1_file(rules: Rules) -> str | None:
    table = {name: value for name, value in stated_options(rules).items() if name not in _V1_TOLERATES}
    return V1_FILES.get(Rules(**table))


def v1_plays(rules: Rules) -> bool:
    return _v1_file(rules) is not None


def v2_plays(rules: Rules) -> bool:
    return all(option in _V2_OPTIONS for option in stated_options(rules))


@functools.cache
def _v1_network(file: str) -> Network:
    return Network(champion_checkpoint(file).layers())


def make_v1(rules: Rules, name: str = V1) -> ValueNetwork:
    file = _v1_file(rules)
    if file is None:
        raise InputError(
            f"{name} has no weights for {rules!r}. It plays with four marbles on the default board: 2, 4 "
            f"or 6 players, or 4 in 2 teams. Use {V2}."
        )
    return ValueNetwork(_v1_network(file), rules, name=name)


def make_v2(rules: Rules, name: str = V2) -> PooledNetwork:
    if not v2_plays(rules):
        raise InputError(
            f"{name} has no weights for {rules!r}. Use expert, or train a player with `aggravation train "
            "champion-four` and --set rules.OPTION=VALUE."
        )
    return PooledNetwork(champion_checkpoint(V2).pooled_layers(rules), rules, name=name)


def make_champion(rules: Rules) -> ValueNetwork | PooledNetwork:
    """The quicker v1 under exactly the rules that it was trained for, and else v2."""
    if rules in V1_FILES:
        return make_v1(rules, "champion")
    champion = make_v2(rules, "champion")
    champion.notes = (f"Under these rules it is {V2}.",)
    return champion
