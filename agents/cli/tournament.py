import dataclasses
import importlib.util
import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from .options import (
    PLAYER_HELP,
    Json,
    Networks,
    Observation,
    Ray,
    Sample,
    Seed,
    Threads,
    TrustPickle,
    VecNormalize,
    number_option,
    path_option,
    with_rule_flags,
)
from .output import only_results_on_stdout, print_json, print_notes, print_table


@with_rule_flags
def tournament(
    rule_options: dict[str, Any],
    entrants: Annotated[list[str], Argument(help=f"{PLAYER_HELP} A run folder enters all of its checkpoints.")],
    games: Annotated[int, number_option("Games for each pairing.")] = 2000,
    seed: Seed = 0,
    out: Annotated[Path | None, path_option("The folder for matches, CSV and plots; by default under runs/.")] = None,
    sample: Sample = False,
    observation: Observation = None,
    trust_pickle: TrustPickle = False,
    threads: Threads = None,
    ray: Ray = None,
    as_json: Json = False,
    network: Networks = None,
    vec_normalize: VecNormalize = None,
) -> None:
    """Rate players in a round robin. The same command goes on where it stopped."""
    from aggravation_env import rules_for

    from ..evaluation.round_robin import RoundRobin
    from ..evaluation.tournament import play_tournament
    from ..folders import RUNS

    with only_results_on_stdout():
        rules = rules_for(entrants, **rule_options)
        plan = RoundRobin.gather(
            entrants,
            rules,
            games,
            seed,
            sample=sample,
            observation=observation,
            trust_pickle=trust_pickle,
            network=network,
            vec_normalize=vec_normalize,
        )
        out = out or RUNS / f"tournament-{plan.digest()}"
        result = play_tournament(plan, out, threads, ray or False, progress=True)
        _write_files(result, out)
    if as_json:
        print_json(result.to_dict())
        return
    print(f"{rules!r}, seed {seed}, {plan.games:,} games a pairing: the row against copies of the column.\n")
    rates = {(pairing.player, pairing.opponent): _cell(pairing) for pairing in result.cross_table}
    print_table(
        ["player", "rating (95%)", *(f"#{place}" for place in range(1, len(result.ratings) + 1))],
        (
            [
                f"#{place} {entry.player}",
                f"{entry.rating:.0f} ({entry.interval[0]:.0f} to {entry.interval[1]:.0f})",
                *(rates.get((entry.player, other.player), "") for other in result.ratings),
            ]
            for place, entry in enumerate(result.ratings, start=1)
        ),
    )
    print(f"\nCells are win rates in percent, with their 95% intervals. The results are in {out}.")
    print(f"{result.reused:,} of {result.matches:,} matches were reused from there.")
    print_notes(entrant.player for entrant in plan.entrants)


def _cell(pairing: Any) -> str:
    low, high = pairing.interval
    return f"{100 * pairing.win_rate:.0f} ({100 * low:.0f}-{100 * high:.0f})"


def _write_files(result: Any, out: Path) -> None:
    from aggravation_env.common.files import write_atomically

    from ..csv_text import to_csv
    from ..evaluation.stored_matches import RESULTS

    results, ratings, cross_table, ratings_picture, strength_picture = (out / name for name in RESULTS)
    write_atomically(results, json.dumps(result.to_dict(), indent=2) + "\n")
    for file, table in ((ratings, result.ratings), (cross_table, result.cross_table)):
        rows = [dataclasses.asdict(row) for row in table]
        for row in rows:
            row["low"], row["high"] = row.pop("interval")
        write_atomically(file, to_csv(rows))
    if importlib.util.find_spec("matplotlib") is None:
        print("No plots: they need the [plot] extra.", file=sys.stderr)
        return
    from ..plots import plot_ratings, plot_strength

    plot_ratings(result.ratings, ratings_picture)
    runs: dict[str, list[Any]] = {}
    for entry in sorted((entry for entry in result.ratings if entry.steps is not None), key=lambda entry: entry.steps):
        file = Path(entry.player)
        runs.setdefault(str(file if file.is_dir() else file.parent.parent), []).append(entry)
    if runs:
        plot_strength(runs, strength_picture)
