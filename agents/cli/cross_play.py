"""`aggravation cross-play`."""

from typing import Annotated, Any

from typer import Argument, Option

from ..text import opponents_label, printable, split_players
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
from .output import luck_estimate, only_results_on_stdout, points, print_json, print_notes, print_table, rate


@with_rule_flags
@with_loading_flags
def cross_play(
    partners: Annotated[list[str], Argument(help=f"A sweep folder, or several players. {PLAYER_HELP}")],
    opponents: Annotated[str, Option(help="The player of the other teams, or A+B for one for each.")] = "expert",
    games: Annotated[int, number_option("Games for each pair.")] = 4000,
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
    """Measure each pair of players as a team, and what a player loses beside a stranger."""
    import aggravation_agents as agents
    from aggravation_env import load_players, rules_for

    names, count = [*partners, *split_players(opponents, "+")], len(partners)
    with only_results_on_stdout():
        rules = rules_for(names, **rule_options)
        loaded = load_players(names, rules, sample=sample, **loading)
        options: dict[str, Any] = {"luck": luck, "plot": plot, "threads": threads, "ray": ray or False}
        result = agents.cross_play(loaded[:count], loaded[count:], rules, games, seed, progress=True, **options)
    if as_json:
        print_json(result.to_dict())
        return
    first = result.matches[0].to_dict()
    print(printable(f"{rules!r}, seed {seed}, {games:,} games a pair, against {opponents_label(first)}") + "\n")
    numbers = [f"#{number}" for number in range(1, len(result.players) + 1)]
    rows = zip(numbers, result.players, result.rates, result.intervals.tolist(), strict=True)
    print_table(
        ["player", *(f"beside {number}" for number in numbers)],
        ([f"{number} {name}", *map(rate, rates, ends)] for number, name, rates, ends in rows),
    )
    print("Cells are win rates, with their 95% intervals.", luck_estimate(first["luck"]))
    print(f"\nBeside itself: {rate(result.with_itself, result.with_itself_interval)}")
    print(f"Beside a stranger: {rate(result.with_stranger, result.with_stranger_interval)}")
    print(f"The gap is {points(result.gap, result.gap_interval)}.")
    over = "are over the seeds" if result.over_seeds else "cover only the dice: a method needs three or more seeds"
    print(f"These three intervals {over}.")
    print_notes(loaded, (seat for match in result.matches for seat in match.settings))
