import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..viewer.words import printable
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
    number_option,
    split_players,
    with_rule_flags,
)
from .output import only_results_on_stdout, opponents_label, print_json, print_table, print_win_rates, rate

_OPPONENTS_HELP = "A,B plays a match against each; A+B+C seats a mixed table. By default the scripted ladder."


@with_rule_flags
def evaluate(
    rule_options: dict[str, Any],
    player: Annotated[str, Argument(help=PLAYER_HELP)],
    opponents: Annotated[list[str] | None, Option(help=_OPPONENTS_HELP)] = None,
    games: Annotated[int | None, number_option("Games in a match: 10,000, or at most 200,000 with --against.")] = None,
    seed: Seed = 0,
    against: Annotated[str | None, Option(help="Compare with this player, until a sequential test decides.")] = None,
    exact: Annotated[bool, Option("--exact", help="Exact figures from the solved game, without sampling.")] = False,
    luck: Annotated[str, Option(help="Values for luck adjustment: auto, race, none, or a value player.")] = "auto",
    depth: Annotated[int | None, number_option("Rolls that PLAYER searches ahead; the same as PLAYER@N.")] = None,
    sample: Sample = False,
    observation: Observation = None,
    trust_pickle: TrustPickle = False,
    record: Annotated[Path | None, Option(help="Write each game's record into this new folder.")] = None,
    threads: Threads = None,
    ray: Ray = None,
    as_json: Json = False,
    network: Networks = None,
) -> None:
    """Measure a player's win rate, with duplicate dice and luck adjustment."""
    import aggravation_agents as agents
    from aggravation_env import SCRIPTED_PLAYERS, InputError, load_player, load_players, rules_for

    tables = [split_players(table, "+") for text in opponents or [] for table in split_players(text, ",")]
    mode = "--exact" if exact else "--against" if against else ""
    unused: dict[str, object] = {"--record": record, "several --opponents": len(tables) > 1}
    if exact:
        unused |= {"--against": against, "--ray": ray, "a mixed table": tables and len(tables[0]) > 1}
    for what, given in unused.items():
        if mode and given:
            raise InputError(f"{mode} does not go with {what}. Leave one of them out.")
    for what, given in {"--games": games is not None, "--seed": seed, "--luck": luck != "auto"}.items():
        if exact and given:
            print(f"Warning: {what} has no effect, since --exact plays no games.", file=sys.stderr)
    with only_results_on_stdout():
        tables = tables or [[name] for name in (["perfect"] if exact else ["expert"] if against else SCRIPTED_PLAYERS)]
        others = list(dict.fromkeys([*([against] if against else []), *(name for table in tables for name in table)]))
        others += [luck] if network and os.path.exists(luck) and luck not in others else []
        rules = rules_for([player, *others], **rule_options)
        judged, *rest = load_players(
            [player, *others], rules, sample=sample, observation=observation, trust_pickle=trust_pickle, network=network
        )
        if judged.depth and depth not in (None, judged.depth):
            raise InputError(f"{judged.name} does not go with --depth {depth}. Leave one of them out.")
        judged, loaded = load_player(judged, depth=depth), dict(zip(others, rest, strict=True))
        seated = [[loaded[name] for name in table] for table in tables]
        shared: dict[str, Any] = {"rules": rules, "threads": threads, "progress": True}
        sampled = {
            **shared,
            "seed": seed,
            "luck": loaded.get(luck, luck) if network else luck,
            "ray": ray or False,
            **({} if games is None else {"games": games}),
        }
        if exact:
            reports = [agents.evaluate_exact(judged, seated[0][0], **shared).to_dict()]
        elif against:
            reports = [agents.compare(judged, loaded[against], seated[0], **sampled).to_dict()]
        else:
            reports = [result.to_dict() for result in agents.evaluate_many(judged, seated, record=record, **sampled)]
    if as_json:
        print_json(reports[0] if len(reports) == 1 else {"player": judged.name, "results": reports})
        return
    notes = [f"{key} {value}" for key, value in judged.settings.items() if value and key != "name"]
    print(printable(", ".join([judged.name, repr(rules), *notes, *([] if exact else [f"seed {seed}"])])) + "\n")
    if exact:
        _print_exact(reports[0], rules)
    elif against:
        _print_comparison(reports[0])
    else:
        _print_matches(reports)


def _print_matches(results: list[dict[str, Any]]) -> None:
    print_win_rates(results)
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


def _print_comparison(result: dict[str, Any]) -> None:
    for side in (result["player"], result["against"]):
        print(printable(side["player"]))
        print_win_rates([side])
        print()
    low, high = result["interval"]
    print(
        f"Verdict: {result['verdict']}. The difference is {100 * result['difference']:+.2f} points "
        f"(95%: {100 * low:+.2f} to {100 * high:+.2f}) after {result['games']:,} games each."
    )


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
