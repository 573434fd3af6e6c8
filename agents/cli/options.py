"""The flags that several commands share."""

import decimal
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from ..text import GROUPED_NUMBER, split_players, split_weight

Command = Callable[..., None]

PLAYER_HELP = (
    "A built-in name, such as expert or champion-v2, a run folder, a checkpoint, an .onnx, an SB3 .zip or module:name."
)
_JUDGE_HELP = (
    "An agent whose values or probabilities for each move are shown beside the strongest built-in player's. "
    "If it has values and did not play in the game, it also grades the moves."
)
_OBSERVATION_HELP = (
    "What a function or a model is shown: holes, board, moves, values or marbles. Or MODULE:NAME of your own "
    "Observation, also for a checkpoint that was trained on it."
)
_ALGORITHM_HELP = "Your own algorithm, for a checkpoint whose player it supplies."
_METHOD_HELP = "The method by which an object of yours plays: forward, act, choose, action_values or values."
_OUTPUT_HELP = "The output of an .onnx that holds its scores or actions: its name, or its number from 0."
_POOL_HELP = "A match in which each other seat draws its player from these for each game. A=3 is a weight."
_COALITION_HELP = "A match in which the other seats use this value player only to make the judged side lose."
_BATCH_SIZE_HELP = "A function or a model always gets this many rows, as code under jax.jit wants."
_VEC_NORMALIZE_HELP = "The statistics for a .zip that was trained under VecNormalize, once for each; or rewards-only."


def count(text: Any) -> int:
    """A whole number as people write it: 10000, 1e4, 10_000."""
    if GROUPED_NUMBER.fullmatch(str(text)):
        raise typer.BadParameter(f"In {text}, the point or comma is ambiguous. Write a number as 10000, 1e4 or 10_000.")
    try:
        number = decimal.Decimal(str(text))
        if number.is_finite() and number.adjusted() < 100 and number == int(number):
            return int(number)
    except decimal.InvalidOperation:
        pass
    raise typer.BadParameter(f"{text!r} is not a whole number. Write it as 10000, 1e4 or 10_000.")


def path(text: Any) -> Path:
    """A path with its ~ expanded, which a shell does not do in --out=~/runs."""
    from aggravation_env import InputError
    from aggravation_env.util.files import user_path

    try:
        return user_path(text, "It")
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


def _name_or_number(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def number_option(help_text: str) -> Any:
    return Option(parser=count, metavar="N", help=help_text)


def path_option(help_text: str) -> Any:
    return Option(parser=path, metavar="PATH", help=help_text)


Json = Annotated[bool, Option("--json", help="Print one JSON document, and nothing else, on stdout.")]
Seed = Annotated[int, number_option("Fixes the dice and all other chance.")]
Threads = Annotated[int | None, number_option("Threads to use; by default one for each core.")]
Ray = Annotated[str | None, Option(metavar="[ADDRESS]", help="Run on Ray: a local one, or the cluster at HOST:PORT.")]
Sample = Annotated[bool, Option("--sample", help="Policies sample their moves instead of playing the best.")]
Luck = Annotated[str, Option(help="Values for luck adjustment: auto, race, none, or a value player.")]
Plot = Annotated[Path | None, path_option("Draw the result in this .png, .svg or .pdf file.")]
Pools = Annotated[list[str] | None, Option(metavar="A,B,...", help=_POOL_HELP)]
Coalitions = Annotated[list[str] | None, Option(metavar="PLAYER", help=_COALITION_HELP)]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting.")]
Judge = Annotated[str | None, Option(metavar="PLAYER", help=_JUDGE_HELP)]
_NETWORK = Option(metavar="MODULE:NAME", help="Builds your own network, for a checkpoint that was trained with it.")
Networks = Annotated[list[str] | None, _NETWORK]

_RULE_FLAGS = {
    "players": (int, "2 to 6. By default 4, or what a checkpoint was trained for, as with all rules."),
    "arms": (int, "The board: 4 or 6."),
    "marbles": (int, "1 to 4 for each player."),
    "star_exit": (str, "any, or home: a marble that hops keeps hopping."),
    "center_exit": (str, "any, or home: the center is left only onto the last star."),
    "shortcuts": (bool, "Star hops and the center."),
    "safe_stars": (bool, "A marble on a star cannot be landed on."),
    "unused_six_rolls_again": (bool, "Whether a 6 that moved nothing earns a roll."),
    "teams": (int, "2 with four players; 2 or 3 with six."),
}
_LOADING_FLAGS = {
    "observation": (list[str], Option(help=_OBSERVATION_HELP)),
    "method": (str, Option(help=_METHOD_HELP)),
    "output": (str, Option(parser=_name_or_number, metavar="NAME|N", help=_OUTPUT_HELP)),
    "trust_pickle": (bool, Option("--trust-pickle", help="Unpickle a .zip if need be. That can run any code.")),
    "network": (list[str], _NETWORK),
    "algorithm": (list[str], Option(metavar="MODULE:CLASS", help=_ALGORITHM_HELP)),
    "vec_normalize": (list[str], Option(metavar="PATH", help=_VEC_NORMALIZE_HELP)),
    "batch_size": (int, number_option(_BATCH_SIZE_HELP)),
}


def opponent_tables(
    opponents: list[str] | None, pools: list[str] | None, coalitions: list[str] | None
) -> list[list[Any]]:
    """For each match that --opponents, --pool and --coalition ask for: its opponents, which are not loaded yet."""
    from aggravation_env import Coalition, OpponentPool

    tables: list[list[Any]] = [split_players(one, "+") for text in opponents or [] for one in split_players(text, ",")]
    for text in pools or []:
        names, weights = zip(*map(split_weight, split_players(text, ",")), strict=True)
        tables.append([OpponentPool(names, [float(weight or 1) for weight in weights])])
    return tables + [[Coalition(name)] for text in coalitions or [] for name in split_players(text, ",")]


def with_rule_flags(command: Command) -> Command:
    """A flag for each option of `Rules`. The command gets them as `rule_options`."""
    flags = {name: (kind, Option(help=text)) for name, (kind, text) in _RULE_FLAGS.items()}
    return _with_flags("rule_options", flags, command)


def with_loading_flags(command: Command) -> Command:
    """A flag for each option of `load_player` that says how to read a model. The command gets them as `loading`."""
    return _with_flags("loading", _LOADING_FLAGS, command)


def with_loading_flags_beside_observation(command: Command) -> Command:
    """The same for a command that has an --observation of its own. The player's is then --player-observation."""
    flags = {f"player_{name}" if name == "observation" else name: flag for name, flag in _LOADING_FLAGS.items()}
    return _with_flags("loading", flags, command)


def _with_flags(group: str, flags: dict[str, tuple[Any, Any]], command: Command) -> Command:
    """Show Typer `flags` in place of the keyword-only parameter `group`, which gets a dict of those that were given.

    Typer reads a command's flags from its signature, and has no way to share a group of them.
    """

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in flags}
        command(**arguments, **{group: {name: value for name, value in given.items() if value is not None}})

    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option])
        for name, (kind, option) in flags.items()
    ]
    parameters = list(inspect.signature(command).parameters.values())
    place = [parameter.name for parameter in parameters].index(group)
    parameters[place : place + 1] = added
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped
