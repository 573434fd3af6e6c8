"""`aggravation payoffs`."""

import itertools
from typing import Annotated, Any

from typer import Argument

from .options import (
    PLAYER_HELP,
    Json,
    Luck,
    Plot,
    Ray,
    Sample,
    Seed,
    Threads,
    number_option,
    with_loading_flags,
    with_rule_flags,
)
from .output import luck_estimate, only_results_on_stdout, print_json, print_notes, print_table, rate


@with_rule_flags
@with_loading_flags
def payoffs(
    entrants: Annotated[list[str], Argument(help=f"{PLAYER_HELP} Each may take any number of seats.")],
    games: Annotated[int, number_option("Games for each line-up.")] = 2000,
    seed: Seed = 0,
    luck: Luck = "auto",
    plot: Plot = None,
    sample: Sample = False,
    *,
    loading: dict[str, Any],
    threads: Threads = None,
    ray: Ray = None,
    as_json: Json = False,
    rule_options: dict[str, Any],
) -> None:
    """Measure each seat's win rate for every line-up of some players."""
    import aggravation_agents as agents
    from aggravation_env import load_players, rules_for

    with only_results_on_stdout():
        rules = rules_for(entrants, **rule_options)
        loaded = load_players(entrants, rules, sample=sample, **loading)
        options: dict[str, Any] = {"luck": luck, "plot": plot, "threads": threads, "ray": ray or False}
        table = agents.payoffs(loaded, rules, games, seed, progress=True, **options)
    if as_json:
        print_json(table.to_dict())
        return
    print(f"{rules!r}, seed {seed}, {table.line_ups:,} line-ups with {games:,} games each\n")
    rows = (
        [
            "+".join(table.players[one] for one in line_up),
            *map(rate, table.rates[line_up], table.intervals[line_up].tolist()),
        ]
        for line_up in itertools.product(range(len(table.players)), repeat=rules.players)
    )
    print_table(["line-up", *(f"seat {seat}" for seat in range(rules.players))], rows)
    print("Cells are win rates, with their 95% intervals.", luck_estimate(table.luck))
    print_notes(loaded, table.settings)
