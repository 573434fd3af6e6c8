"""`aggravation learning-curve`."""

from typing import Annotated, Any

from typer import Argument, Option

from ..text import opponents_label
from .options import (
    Coalitions,
    Json,
    Luck,
    Plot,
    Pools,
    Ray,
    Sample,
    Seed,
    Threads,
    number_option,
    opponent_tables,
    with_loading_flags,
    with_rule_flags,
)
from .output import (
    RATE_COLUMNS,
    only_results_on_stdout,
    print_json,
    print_legend,
    print_notes_in,
    print_table,
    rate_cells,
)

_OPPONENTS_HELP = "A,B gives a curve against each; A+B+C seats a mixed table. By default expert."


@with_rule_flags
@with_loading_flags
def learning_curve(
    runs: Annotated[list[str], Argument(help="Run folders or sweep folders.")],
    opponents: Annotated[list[str] | None, Option(help=_OPPONENTS_HELP)] = None,
    pool: Pools = None,
    coalition: Coalitions = None,
    games: Annotated[int, number_option("Games for each checkpoint.")] = 2000,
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
    """Evaluate every checkpoint of a run or a sweep, on the same dice."""
    from aggravation_env import rules_for

    from ..evaluation.curves import curves_against

    tables = opponent_tables(opponents, pool, coalition) or [["expert"]]
    with only_results_on_stdout():
        rules = rules_for(runs, **rule_options)
        work = threads, ray or False, True, loading | {"sample": sample}
        points = [point.to_dict() for point in curves_against(runs, tables, rules, games, seed, luck, plot, *work)]
    if as_json:
        print_json({"points": points})
        return
    print(f"{rules!r}, seed {seed}\n")
    rows = (
        [one["run"], opponents_label(one), f"{one['steps']:,}", len(one["by_seed"]) or 1, *rate_cells(one)]
        for one in points
    )
    print_table(["run", "against", "steps", "seeds", *RATE_COLUMNS], rows)
    print_legend(points[0])
    if any(one["by_seed"] for one in points):
        print("With several seeds, the rates are their means, and the intervals are over the seeds.")
    print_notes_in(seat for one in points for seat in one["settings"] if seat["name"] != one["settings"][0]["name"])
