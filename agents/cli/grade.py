"""`aggravation grade`."""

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
_SEED_HELP = "Fixes the positions. By default 0; without a PLAYER 1, so that a model is not trained on its test."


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
    from aggravation_env import InputError, load_players, rules_for, text
    from aggravation_env.util.files import require_new

    if player is None and (out is None or as_json):
        raise InputError("Name a player to grade. To write only the positions, give --out FILE and no --json.")
    if out:
        require_new(out)
    names, result = [name for name in (player, judge) if name is not None], None
    seed = seed if seed is not None else 1 if player is None else 0
    with only_results_on_stdout():
        rules = rules_for(names, **rule_options)
        loaded = load_players(names, rules, sample=sample, **loading)
        shuffle = shuffle or any(isinstance(one, text.LoadedTextPlayer) and one.shuffle for one in loaded)
        options: dict[str, Any] = {"judge": None if judge is None else loaded[-1], "shuffle": shuffle}
        if out:  # first, so that a folder that cannot be written to does not cost a model's replies
            agents.write_positions(out, rules, positions, seed, **options)
        if player is not None:
            result = agents.grade(loaded[0], rules, positions, seed, progress=True, **options).to_dict()
    if as_json:
        print_json(result)
        return
    if result:
        print(printable(f"{result['player']}, {rules!r}, seed {seed}, judged by {result['judge']}"))
        _print_grade(result)
    if out:
        print(
            printable(
                f"Wrote {positions:,} positions to {out}. Grade what you train on them with another seed than {seed}."
            )
        )


def _print_grade(result: dict[str, Any]) -> None:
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
