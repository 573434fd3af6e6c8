"""The tables that `aggravation evaluate` prints."""

from typing import Any

from ..player_text import printable
from .output import opponents_label, print_legend, print_table, print_win_rates, rate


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
