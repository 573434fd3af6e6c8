"""The tables that `aggravation evaluate` prints."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..text import printable, split_players, split_weight
from .options import (
    PLAYER_HELP,
    Json,
    Ray,
    Sample,
    Seed,
    Threads,
    number_option,
    path_option,
    with_loading_flags,
    with_rule_flags,
)
from .output import (
    only_results_on_stdout,
    opponents_label,
    print_json,
    print_legend,
    print_notes,
    print_table,
    print_win_rates,
    rate,
)


def _steps_done(result: dict[str, Any]) -> str:
    run = result["settings"][0].get("unfinished")
    return f"{run['steps']:,} of {run['planned_steps']:,}" if run else "-"


def _print_each_player(results: list[dict[str, Any]]) -> None:
    rows = [one for result in results for one in result["by_seed"]]
    unfinished = any("unfinished" in one["settings"][0] for one in rows)
    print_table(
        ["player", "against", "--seed", "games", "win rate (95%)", "luck-adjusted (95%)", *["cut off at"] * unfinished],
        (
            [
                one["player"],
                opponents_label(one["opponents"], one["player"]),
                one["seed"],
                f"{one['games']:,}",
                rate(one["win_rate"], one["interval"]),
                rate(one["adjusted_win_rate"], one["adjusted_interval"]),
                *[_steps_done(one)] * unfinished,
            ]
            for one in rows
        ),
    )


def print_matches(results: list[dict[str, Any]]) -> None:
    if no_mean := results[0]["no_mean"]:
        _print_each_player(results)
        print_legend(results[0])
        print(printable(f"There is no mean: {no_mean}"))
        return
    print_win_rates(results)
    if count := len(results[0]["by_seed"]):
        over = f"means of {count} seeds, with intervals over the seeds" if count > 1 else "of one seed only"
        print(f"These rates are {over}. Each had dice of its own:\n")
        _print_each_player(results)
    print()
    columns = {
        "rolls/game": "mean_rolls",
        "aggravations given": "aggravations_given",
        "taken": "aggravations_taken",
        "star hops": "star_hops",
        "center": "center_entries",
    }
    print_table(
        ["against", *columns],
        (
            [
                opponents_label(row["opponents"], row["player"]),
                *(f"{row[key]:.2f}" for key in columns.values()),
            ]
            for row in results
        ),
    )
    if len(results) == 1:
        parts = [(f"in seat {seat}", share) for seat, share in enumerate(results[0]["by_seat"])]
        parts += [
            (f"{offset} to its left began" if offset else "it began", share)
            for offset, share in enumerate(results[0]["by_beginner"])
        ]
        print()
        print_table(
            ["when", "games", "win rate (95%)"],
            ([label, f"{share['games']:,}", rate(share["win_rate"], share["interval"])] for label, share in parts),
        )


def print_comparison(result: dict[str, Any]) -> None:
    for side in (result["player"], result["against"]):
        print(printable(side["player"]))
        print_win_rates([side])
        print()
    low, high = result["interval"]
    print(
        f"Verdict: {result['verdict']}. The difference is {100 * result['difference']:+.2f} points "
        f"(95%: {100 * low:+.2f} to {100 * high:+.2f}) after {result['games']:,} games each.\n"
        "It is estimated game by game, on the same dice, so it can differ a little from that of the rates above."
    )


def print_exact(result: dict[str, Any], rules: Any) -> None:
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


_OPPONENTS_HELP = "A,B plays a match against each; A+B+C seats a mixed table. By default each scripted player."
_POOL_HELP = "A match in which each other seat draws its player from these for each game. A=3 is a weight."


@with_rule_flags
@with_loading_flags
def evaluate(
    player: Annotated[list[str], Argument(help=f"{PLAYER_HELP} Several, or a sweep folder, are seeds and get a mean.")],
    opponents: Annotated[list[str] | None, Option(help=_OPPONENTS_HELP)] = None,
    games: Annotated[int | None, number_option("Games in a match: 10,000, or at most 200,000 with --against.")] = None,
    seed: Seed = 0,
    against: Annotated[str | None, Option(help="Compare with this player, until a sequential test decides.")] = None,
    exact: Annotated[bool, Option("--exact", help="Exact figures from the solved game, without sampling.")] = False,
    luck: Annotated[str, Option(help="Values for luck adjustment: auto, race, none, or a value player.")] = "auto",
    depth: Annotated[int | None, number_option("Rolls that PLAYER searches ahead; the same as PLAYER@N.")] = None,
    sample: Sample = False,
    *,
    loading: dict[str, Any],
    record: Annotated[Path | None, path_option("Write each game's record into this new folder.")] = None,
    threads: Threads = None,
    ray: Ray = None,
    as_json: Json = False,
    pool: Annotated[list[str] | None, Option(metavar="A,B,...", help=_POOL_HELP)] = None,
    rule_options: dict[str, Any],
) -> None:
    """Measure a player's win rate, with duplicate dice and luck adjustment."""
    import aggravation_agents as agents
    from aggravation_env import SCRIPTED_PLAYERS, InputError, OpponentPool, load_player, load_players, rules_for
    from aggravation_env.util.files import path_exists

    tables = [split_players(table, "+") for text in opponents or [] for table in split_players(text, ",")]
    pools = [[split_weight(member) for member in split_players(text, ",")] for text in pool or []]
    mode = "--exact" if exact else "--against" if against else ""
    unused: dict[str, object] = {
        "--record": record,
        "several --opponents": len(tables) + len(pools) > 1,
        "several players": len(player) > 1,
    }
    if exact:
        unused |= {"--against": against, "--ray": ray, "--pool": pools, "a mixed table": tables and len(tables[0]) > 1}
    for what, given in unused.items():
        if mode and given:
            raise InputError(f"{mode} does not go with {what}. Leave one of them out.")
    for what, given in {"--games": games is not None, "--seed": seed, "--luck": luck != "auto"}.items():
        if exact and given:
            print(f"Warning: {what} has no effect, since --exact plays no games.", file=sys.stderr)
    with only_results_on_stdout():
        if not tables and not pools:
            tables = [[name] for name in (["perfect"] if exact else ["expert"] if against else SCRIPTED_PLAYERS)]
        names = [*player, *([against] if against else []), *(name for table in tables for name in table)]
        names += [name for members in pools for name, _ in members]
        names = list(dict.fromkeys(names + ([luck] if "network" in loading and path_exists(luck) else [])))
        rules = rules_for(names, **rule_options)
        everyone = load_players(names, rules, sample=sample, **loading)
        loaded = dict(zip(names, everyone, strict=True))
        for one in map(loaded.__getitem__, player):
            if one.depth and depth not in (None, one.depth):
                raise InputError(f"{one.name} does not go with --depth {depth}. Leave one of them out.")
        seeds = [load_player(loaded[name], depth=depth) for name in player]
        judged = seeds[0] if len(seeds) == 1 else seeds
        seated: list[Any] = [[loaded[name] for name in table] for table in tables]
        seated += [
            OpponentPool([loaded[name] for name, _ in members], [float(weight or 1) for _, weight in members])
            for members in pools
        ]
        shared: dict[str, Any] = {"rules": rules, "threads": threads, "progress": True}
        sampled = {
            **shared,
            "seed": seed,
            "luck": loaded.get(luck, luck) if "network" in loading else luck,
            "ray": ray or False,
            **({} if games is None else {"games": games}),
        }
        if exact:
            reports = [agents.evaluate_exact(judged, seated[0][0], **shared).to_dict()]
        elif against:
            reports = [agents.compare(judged, loaded[against], seated[0], **sampled).to_dict()]
        else:
            reports = [result.to_dict() for result in agents.evaluate_many(judged, seated, record=record, **sampled)]
    name = ", ".join(one.name for one in seeds)
    if as_json:
        print_json(reports[0] if len(reports) == 1 else {"player": name, "results": reports})
        return
    options = [f"{key} {value}" for key in ("observation", "sample", "depth") if (value := _common(seeds, key))]
    print(printable(", ".join([name, repr(rules), *options, *([] if exact else [f"seed {seed}"])])))
    print_notes(everyone)
    print()
    if exact:
        print_exact(reports[0], rules)
    elif against:
        print_comparison(reports[0])
    else:
        print_matches(reports)


def _common(players: list[Any], setting: str) -> Any:
    values = {member.settings[setting] for player in players for member in player.members}
    return values.pop() if len(values) == 1 else None
