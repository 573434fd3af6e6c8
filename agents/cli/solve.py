"""`aggravation solve`."""

from typing import Any

from .options import Json, Threads, with_rule_flags
from .output import print_json, print_table

_FORMATS = {"first_player_wins": ".6f", "positions": ",", "residual": ".1e", "sweeps": "d"}


@with_rule_flags
def solve(threads: Threads = None, as_json: Json = False, *, rule_options: dict[str, Any]) -> None:
    """Solve a two-player game exactly; by default with two marbles each."""
    from aggravation_env import Rules
    from aggravation_env import solve as solve_rules

    rules = Rules(**{"players": 2, "marbles": 2, **rule_options})
    solution = solve_rules(rules, threads=threads, progress=True)
    figures = {name: getattr(solution, name) for name in _FORMATS}
    if as_json:
        print_json({"rules": vars(rules), **figures, "cache": str(solution.cache_path)})
        return
    rows = ([name.replace("_", " "), format(value, _FORMATS[name])] for name, value in figures.items())
    print_table([repr(rules), ""], rows)
