from typing import Any

from .options import Json, Threads, with_rule_flags
from .output import print_json, print_table


@with_rule_flags
def solve(threads: Threads = None, as_json: Json = False, *, rule_options: dict[str, Any]) -> None:
    """Solve a two-player game exactly; by default with two marbles each."""
    from aggravation_env import Rules
    from aggravation_env import solve as solve_rules

    rules = Rules(**{"players": 2, "marbles": 2, **rule_options})
    solution = solve_rules(rules, threads=threads, progress=True)
    figures = {name: getattr(solution, name) for name in ("first_player_wins", "positions", "residual", "sweeps")}
    if as_json:
        print_json({"rules": vars(rules), **figures, "cache": str(solution.cache_path)})
        return
    formats = (".6f", ",", ".1e", "d")
    rows = (
        [name.replace("_", " "), format(value, spec)]
        for (name, value), spec in zip(figures.items(), formats, strict=True)
    )
    print_table([repr(rules), ""], rows)
