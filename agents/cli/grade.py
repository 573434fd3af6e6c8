"""`aggravation grade`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..text import printable
from .options import PLAYER_HELP, Json, Sample, number_option, path_option, with_loading_flags, with_rule_flags
from .output import only_results_on_stdout, print_json, print_notes_in, print_table, rate

_JUDGE_HELP = (
    "The value player that measures the regret. By default perfect where it plays, else the strongest network."
)
_OUT_HELP = "Write the positions, their prompts and each move's value into this new JSON Lines file."
_SEED_HELP = "Fixes the positions; by default 0. With neither it nor a PLAYER, --out gets others, to train on."


@with_rule_flags
@with_loading_flags
def grade(
    player: Annotated[str | None, Argument(help=f"{PLAYER_HELP} With --out it may be left out.")] = None,
    positions: Annotated[int, number_option("How many positions.")] = 1000,
    seed: Annotated[int | None, number_option(_SEED_HELP)] = None,
    judge: Annotated[str | None, Option(metavar="PLAYER", help=_JUDGE_HELP)] = None,
    shuffle: Annotated[bool, Option("--shuffle", help="Prompts list the moves in a random order.")] = False,
    out: Annotated[Path | None, path_option(_OUT_HELP)] = None,
    sample: Sample = False,
    *,
    loading: dict[str, Any],
    as_json: Json = False,
    rule_options: dict[str, Any],
) -> None:
    """Rate a player by what its moves cost in fixed positions, or write those for a trainer of language models."""
    import aggravation_agents as agents
    from aggravation_env import InputError, load_players, rules_for
    from aggravation_env.util.files import require_new
    from aggravation_env.util.phrases import counted

    if player is None and (out is None or as_json or sample):
        raise InputError("Name a player to grade. To write only positions, give --out FILE, and no --json or --sample.")
    if out:
        require_new(out)
    names = [name for name in (player, judge) if name is not None]
    if loading and not names:
        raise InputError(f"--{next(iter(loading)).replace('_', '-')} is for a player. Name one, or leave it out.")
    with only_results_on_stdout():
        rules = rules_for(names, **rule_options)
        loaded = load_players(names, rules, sample=sample, **loading)
    options: dict[str, Any] = {"judge": None if judge is None else loaded[-1], "shuffle": shuffle}
    if player is not None:
        with only_results_on_stdout():
            result = agents.grade(loaded[0], rules, positions, seed or 0, progress=True, **options)
        seed, options["shuffle"] = result.seed, result.settings.get("shuffle", shuffle)
        (print_json if as_json else _print_grade)(result.to_dict())
    if out:
        with only_results_on_stdout():
            agents.write_positions(out, rules, positions, seed, **options)
        about = "None is in the default test." if seed is None else f"They are the test of seed {seed}."
        print(printable(f"Wrote {counted(positions, 'position')} to {out}. {about}"), file=sys.stderr)


def _print_grade(result: dict[str, Any]) -> None:
    from aggravation_env import Rules

    about = [result["player"], repr(Rules(**result["rules"])), f"seed {result['seed']}"]
    about += ["moves shuffled"] if result["settings"].get("shuffle") else []
    print(printable(f"{', '.join(about)}, judged by {result['judge']}"))
    print_notes_in([result["settings"]])
    print()
    rows = (
        [
            kind,
            f"{part['positions']:,}",
            "{:.3f} ({:.3f} to {:.3f})".format(*(100 * figure for figure in (part["mean_regret"], *part["interval"]))),
            rate(part["best_share"], part["best_interval"]),
            f"{100 * part['random_regret']:.3f}",
        ]
        for kind, part in {"all": result, **result["by_kind"]}.items()
    )
    print_table(["decisions", "positions", "mean regret (95%)", "best moves (95%)", "regret of random"], rows)
    print(
        "Regret is the chance of winning that a move gives up, in percentage points. A position can have several kinds."
    )
    if not result["exact"]:
        print("The judge's values are estimates. It takes any move but its own for a mistake, even a better one.")
