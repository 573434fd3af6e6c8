"""`aggravation tournament`, and the table that it prints."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from .options import (
    PLAYER_HELP,
    Json,
    Luck,
    Ray,
    Sample,
    Seed,
    Threads,
    number_option,
    path_option,
    with_loading_flags,
    with_rule_flags,
)
from .output import luck_estimate, only_results_on_stdout, print_json, print_notes, print_table


@with_rule_flags
@with_loading_flags
def tournament(
    entrants: Annotated[list[str], Argument(help=f"{PLAYER_HELP} A run folder enters all of its checkpoints.")],
    games: Annotated[int, number_option("Games for each pairing.")] = 2000,
    seed: Seed = 0,
    luck: Luck = "auto",
    out: Annotated[Path | None, path_option("The folder for matches, CSV and plots; by default under runs/.")] = None,
    sample: Sample = False,
    *,
    loading: dict[str, Any],
    threads: Threads = None,
    ray: Ray = None,
    as_json: Json = False,
    rule_options: dict[str, Any],
) -> None:
    """Rate players in a round robin. The same command goes on where it stopped."""
    from aggravation_env import rules_for

    from ..evaluation.tournament import RoundRobin, play_tournament, write_results
    from ..folders import RUNS

    with only_results_on_stdout():
        rules = rules_for(entrants, **rule_options)
        plan = RoundRobin.gather(entrants, rules, games, seed, luck, sample=sample, **loading)
        out = out or RUNS / f"tournament-{plan.digest()}"
        result = play_tournament(plan, out, threads, ray or False, progress=True)
        write_results(result, out)
    if as_json:
        print_json(result.to_dict())
        return
    print(f"{rules!r}, seed {seed}, {plan.games:,} games a pairing: the row against copies of the column.\n")
    _print_cross_table(result)
    print("Cells are win rates in percent, with their 95% intervals.", luck_estimate(result.luck))
    print(
        *result.notes,
        f"The results are in {out}. {result.reused:,} of {result.matches:,} matches were reused from there.",
        sep="\n",
    )
    print_notes((entrant.player for entrant in plan.entrants), result.settings)


def _print_cross_table(result: Any) -> None:
    from ..evaluation.results import sharpest

    def on_elo_scale(value: float | None, interval: Any) -> str:
        return "" if value is None else f"{value:.0f} ({interval[0]:.0f} to {interval[1]:.0f})"

    cells, rows = {}, []
    for pairing in result.cross_table:
        rate, (low, high) = sharpest(pairing)
        cells[pairing.player, pairing.opponent] = f"{100 * rate:.0f} ({100 * low:.0f}-{100 * high:.0f})"
    for place, entry in enumerate(result.ratings, start=1):
        figures = on_elo_scale(entry.rating, entry.interval), on_elo_scale(entry.lead, entry.lead_interval)
        rates = [cells.get((entry.player, other.player), "") for other in result.ratings]
        rows.append([f"#{place} {entry.player}", *figures, *rates])
    print_table(["player", "rating (95%)", "over the next", *(f"#{place}" for place in range(1, len(rows) + 1))], rows)
