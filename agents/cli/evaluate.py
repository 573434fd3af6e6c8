"""`aggravation evaluate`, and the tables that it prints."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..text import opponents_label, printable
from .options import (
    PLAYER_HELP,
    Coalitions,
    Json,
    Luck,
    Pools,
    Ray,
    Sample,
    Seed,
    Threads,
    number_option,
    opponent_tables,
    path_option,
    with_loading_flags,
    with_rule_flags,
)
from .output import (
    RATE_COLUMNS,
    only_results_on_stdout,
    points,
    print_json,
    print_legend,
    print_notes,
    print_table,
    print_win_rates,
    rate,
    rate_cells,
)

_OPPONENTS_HELP = "A,B plays a match against each; A+B+C seats a mixed table. By default each scripted player."
_AGAINST_HELP = "Compare with this player, until a sequential test decides. Or compare two sweeps, over their seeds."
_COUNT_COLUMNS = {
    "rolls/game": "mean_rolls",
    "aggravations given": "aggravations_given",
    "taken": "aggravations_taken",
    "star hops": "star_hops",
    "center": "center_entries",
}


@with_rule_flags
@with_loading_flags
def evaluate(
    player: Annotated[list[str], Argument(help=f"{PLAYER_HELP} Several, or a sweep folder, are seeds and get a mean.")],
    opponents: Annotated[list[str] | None, Option(help=_OPPONENTS_HELP)] = None,
    pool: Pools = None,
    coalition: Coalitions = None,
    games: Annotated[int | None, number_option("Games in a match: 10,000, or at most 200,000 with --against.")] = None,
    seed: Seed = 0,
    against: Annotated[str | None, Option(help=_AGAINST_HELP)] = None,
    exact: Annotated[bool, Option("--exact", help="Exact figures from the solved game, without sampling.")] = False,
    luck: Luck = "auto",
    depth: Annotated[int | None, number_option("Rolls that PLAYER searches ahead; the same as PLAYER@N.")] = None,
    sample: Sample = False,
    *,
    loading: dict[str, Any],
    record: Annotated[Path | None, path_option("Write each game's record into this new folder.")] = None,
    threads: Threads = None,
    ray: Ray = None,
    as_json: Json = False,
    rule_options: dict[str, Any],
) -> None:
    """Measure a player's win rate, with duplicate dice and luck adjustment."""
    import aggravation_agents as agents
    from aggravation_env import SCRIPTED_PLAYERS, InputError, load_player, load_players, rules_for
    from aggravation_env.util.files import path_exists

    tables = opponent_tables(opponents, pool, coalition)
    if exact or against:
        several = {"several --opponents": len(tables) > 1, "several players": exact and len(player) > 1}
        _refuse_beside("--exact" if exact else "--against", {"--record": record, **several})
    if exact:
        others = {"--pool": pool, "--coalition": coalition, "a mixed table": any(len(table) > 1 for table in tables)}
        _refuse_beside("--exact", {"--against": against, "--ray": ray, **others})
        for flag, given in {"--games": games is not None, "--seed": seed, "--luck": luck != "auto"}.items():
            if given:
                print(f"Warning: {flag} has no effect, since --exact plays no games.", file=sys.stderr)
    if not tables:
        tables = [[name] for name in (["perfect"] if exact else ["expert"] if against else SCRIPTED_PLAYERS)]
    names = [*player, *([against] if against else []), *(name for table in tables for name in table)]
    luck_needs_code = bool(loading.keys() & {"network", "observation", "algorithm"}) and path_exists(luck)
    names = list(dict.fromkeys([*names, luck] if luck_needs_code else names))

    with only_results_on_stdout():
        rules = rules_for(names, **rule_options)
        loaded = dict(zip(names, load_players(names, rules, sample=sample, **loading), strict=True))
        for name in player:
            if loaded[name].depth and depth not in (None, loaded[name].depth):
                raise InputError(f"{loaded[name].name} does not go with --depth {depth}. Leave one of them out.")
        seeds = [load_player(loaded[name], depth=depth) for name in player]
        judged = seeds[0] if len(seeds) == 1 else seeds
        seated: list[Any] = [[loaded[name] for name in table] for table in tables]
        options: dict[str, Any] = {"rules": rules, "threads": threads, "progress": True}
        if not exact:
            options |= {"seed": seed, "luck": loaded[luck] if luck_needs_code else luck, "ray": ray or False}
            options |= {} if games is None else {"games": games}
        if exact:
            reports = [agents.evaluate_exact(judged, seated[0][0], **options).to_dict()]
        elif against:
            reports = [agents.compare(judged, loaded[against], seated[0], **options).to_dict()]
        else:
            reports = [result.to_dict() for result in agents.evaluate_many(judged, seated, record=record, **options)]

    name = ", ".join(one.name for one in seeds)
    if as_json:
        print_json(reports[0] if len(reports) == 1 else {"player": name, "results": reports})
        return
    print(printable(", ".join([name, repr(rules), *_shared_settings(seeds), *([] if exact else [f"seed {seed}"])])))
    matches = [] if exact else [reports[0]["player"], reports[0]["against"]] if against else reports
    print_notes(
        loaded.values(), (seat for match in matches for one in match["by_seed"] or [match] for seat in one["settings"])
    )
    if seeds[0].members[0].is_coalition:
        print("As a coalition it takes all sides but its opponent's, and wins if any of them does.")
    print()
    if exact:
        _print_exact(reports[0], rules)
    elif against:
        _print_comparison(reports[0])
    else:
        _print_matches(reports)


def _refuse_beside(flag: str, others: dict[str, Any]) -> None:
    from aggravation_env import InputError

    for other, given in others.items():
        if given:
            raise InputError(f"{flag} does not go with {other}. Leave one of them out.")


def _shared_settings(players: list[Any]) -> Iterator[str]:
    """Each setting that all the players have alike, such as "depth 2"."""
    for setting in ("observation", "sample", "depth"):
        value, *others = {member.settings[setting] for player in players for member in player.members}
        if value and not others:
            yield f"{setting} {value}"


def _print_matches(results: list[dict[str, Any]]) -> None:
    first = results[0]
    if first["no_mean"]:
        _print_each_player(results)
        print_legend(first)
        print(printable(f"There is no mean: {first['no_mean']}"))
        return
    print_win_rates(results)
    if count := len(first["by_seed"]):
        over = f"means of {count} seeds, with intervals over the seeds" if count > 1 else "of one seed only"
        print(f"These rates are {over}. Each had dice of its own:\n")
        _print_each_player(results)
    for result in results:
        if len(set(result["opponents"])) > 1 or (len(results) == 1 and result["rules"]["players"] > 2):
            print()
            print_table(
                ["in turn order", *RATE_COLUMNS], ([one["player"], *rate_cells(one)] for one in result["by_player"])
            )
    print()
    rows = ([opponents_label(row), *(f"{row[key]:.2f}" for key in _COUNT_COLUMNS.values())] for row in results)
    print_table(["against", *_COUNT_COLUMNS], rows)
    if len(results) == 1:
        parts = {f"in seat {seat}": share for seat, share in enumerate(first["by_seat"])}
        for offset, share in enumerate(first["by_beginner"]):
            parts[f"{offset} to its left began" if offset else "it began"] = share
        print()
        rows = ([when, f"{one['games']:,}", rate(one["win_rate"], one["interval"])] for when, one in parts.items())
        print_table(["when", "games", "win rate (95%)"], rows)


def _print_each_player(results: list[dict[str, Any]]) -> None:
    header, rows = ["player", "against", "--seed", *RATE_COLUMNS], []
    by_seed = [one for result in results for one in result["by_seed"]]
    unfinished = [one["settings"][0].get("unfinished") for one in by_seed]
    for one, run in zip(by_seed, unfinished, strict=True):
        rows.append([one["player"], opponents_label(one), one["seed"], *rate_cells(one)])
        if any(unfinished):
            rows[-1].append(f"{run['steps']:,} of {run['planned_steps']:,}" if run else "-")
    print_table([*header, "cut off at"] if any(unfinished) else header, rows)


def _print_comparison(result: dict[str, Any]) -> None:
    for side in (result["player"], result["against"]):
        print(printable(side["player"]))
        print_win_rates([side])
        print()
    print(
        f"Verdict: {result['verdict']}. The difference is {points(result['difference'], result['interval'])}", end=" "
    )
    if result["chance_better"] is None:
        print(f"after {result['games']:,} games each.")
        print("It is estimated game by game, on the same dice, so it can differ a little from that of the rates above.")
        return
    print("over the seeds.")
    chance = rate(result["chance_better"], result["chance_interval"])
    print(f"A run of the first beats a run of the other with a chance of {chance}.\n")
    _print_each_player([result["player"], result["against"]])


def _print_exact(result: dict[str, Any], rules: Any) -> None:
    print_table(
        ["exact figure", "value"],
        [
            [f"win rate against {result['opponent']}", f"{result['win_rate']:.4%}"],
            ["win rate of a best reply", f"{result['best_reply_win_rate']:.4%}"],
            ["exploitability", f"{result['exploitability']:.4%}"],
            ["mean regret for each decision", f"{result['mean_regret']:.6f}"],
            ["decisions in a game", f"{result['decisions_per_game']:.2f}"],
        ],
    )
    for number, mistake in enumerate(result["mistakes"], start=1):
        played = "{} to {}".format(*mistake["played"]) if mistake["played"] else "at random"
        print(
            f"\nMistake {number}: plays {played}, not {mistake['best'][0]} to {mistake['best'][1]}. It costs "
            f"{mistake['regret']:.2%}, {mistake['times_per_game']:.4f} times a game.\n  Game.from_position({rules!r}, "
            f"marbles={mistake['marbles']}, player={mistake['player']}, roll={mistake['roll']})"
        )
