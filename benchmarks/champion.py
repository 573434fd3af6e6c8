"""How strong champion-v2 is: the tables of docs/baselines.md, as luck-adjusted win rates with 95% intervals.

Usage: python benchmarks/champion.py TABLE [PLAYER], where TABLE is expert, all, v1, search or specialists.
PLAYER is measured in place of champion-v2, and must play the same rules.
"""

import itertools
import statistics
import sys
import tempfile
from pathlib import Path

from aggravation_agents import evaluate, train
from aggravation_agents.text import as_flags
from aggravation_env import Rules

SEED = 2026
TABLES = [
    *({"players": players, "arms": arms} for players in (2, 3, 4) for arms in (4, 6)),
    {"players": 5},
    {"players": 6},
    *({"teams": 2, "arms": arms} for arms in (4, 6)),
    *({"players": 6, "teams": teams} for teams in (2, 3)),
]
HOUSE_RULES = {
    "star_exit": ("any", "home"),
    "center_exit": ("any", "home"),
    "safe_stars": (False, True),
    "unused_six_rolls_again": (True, False),
}
# The first four are what champion-v1 was trained for.
AGAINST_V1 = [{"players": 2}, {"players": 4}, {"players": 6}, {"teams": 2}, {"players": 2, "shortcuts": False}]
# Rules that champion-v2 seldom met, each with its specialist's steps. Where a step is cheap, there are more.
RARE = [
    ({"players": 2, "arms": 6, "marbles": 1, "shortcuts": False}, 32_000_000),
    ({"players": 2, "marbles": 2, "star_exit": "home", "center_exit": "home", "safe_stars": True}, 28_000_000),
    ({"players": 3, "arms": 4, "marbles": 3, "star_exit": "home", "safe_stars": True}, 21_000_000),
    ({"players": 4, "arms": 6, "shortcuts": False, "unused_six_rolls_again": False}, 14_000_000),
    ({"players": 5, "marbles": 1, "center_exit": "home", "safe_stars": True}, 19_000_000),
    ({"players": 6, "teams": 3, "marbles": 2, "center_exit": "home", "unused_six_rolls_again": False}, 15_000_000),
]


def print_row(options, player, opponent, games, luck):
    rules = Rules(**options)
    result = evaluate(player, opponent, rules, games, seed=SEED, luck=luck)
    rate, low, high = (f"{100 * share:.2f}" for share in (result.adjusted_win_rate, *result.adjusted_interval))
    cells = f"`{as_flags(options)}`", f"{100 / rules.sides:.4g}", f"{rate} ({low} to {high})", f"{result.games:,}"
    print("|", " | ".join(cells), "|", flush=True)


def against_expert(player):
    for options in TABLES:
        print_row(options, player, "expert", 24_000, "race")


def under_all_rules(player):
    """For each group of rules, how many points the win rate against `expert` lies above an equal share."""
    ways = [dict(zip(HOUSE_RULES, values, strict=True)) for values in itertools.product(*HOUSE_RULES.values())]
    for shortcuts, marbles in itertools.product((True, False), (4, 3, 2, 1)):
        group = [Rules(**table, **way, marbles=marbles, shortcuts=shortcuts) for table in TABLES for way in ways]
        results = [evaluate(player, "expert", rules, 600, seed=SEED, luck="race") for rules in group]
        leads = [100 * (result.adjusted_win_rate - result.equal_share) for result in results]
        worst = results[leads.index(min(leads))]
        low, high = (100 * (end - worst.equal_share) for end in worst.adjusted_interval)
        name = as_flags({"marbles": marbles} | ({} if shortcuts else {"shortcuts": False}))
        print(f"| `{name}` | {statistics.fmean(leads):.1f} | {min(leads):.1f} ({low:.1f} to {high:.1f}) |", flush=True)


def against_v1(player):
    for options in AGAINST_V1:
        print_row(options, player, "champion-v1", 6000, "champion-v1")


def with_search(player):
    for options in TABLES:
        print_row(options, f"{player}@1", player, 2400, player)


def against_specialists(player):
    for options, steps in RARE:
        with tempfile.TemporaryDirectory() as folder:
            brief = {"checkpoints": 1, "games": 12, "final_games": 12}
            train("strong", settings={"rules": Rules(**options), "steps": steps, "evaluation": brief}, out=folder)
            specialist = Path(folder, "latest.safetensors")
            print_row(options, player, specialist, 6000, specialist)


if __name__ == "__main__":
    tables = {
        "expert": against_expert,
        "all": under_all_rules,
        "v1": against_v1,
        "search": with_search,
        "specialists": against_specialists,
    }
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in tables:
        sys.exit(__doc__)
    tables[sys.argv[1]](sys.argv[2] if sys.argv[2:] else "champion-v2")
