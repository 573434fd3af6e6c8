"""`aggravation play`."""

import functools
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..text import split_players
from .options import PLAYER_HELP, Judge, Sample, number_option, path_option, with_loading_flags, with_rule_flags
from .output import print_notes

PORT = 8765


@with_rule_flags
@with_loading_flags
def play(
    opponents: Annotated[
        str | None, Option(help=f"{PLAYER_HELP} A+B+C fills each seat. By default the strongest.")
    ] = None,
    seat: Annotated[int, number_option("Your player number.")] = 0,
    seed: Annotated[int | None, number_option("Fixes the dice.")] = None,
    web: Annotated[bool, Option("--web", help="Play in the browser.")] = False,
    port: Annotated[int | None, number_option(f"The port for --web, on loopback: {PORT}, or 0 for a free one.")] = None,
    record: Annotated[Path, path_option("The folder for the games' records.")] = Path("runs/games"),
    sample: Sample = False,
    *,
    loading: dict[str, Any],
    judge: Judge = None,
    rule_options: dict[str, Any],
) -> None:
    """Play a game yourself, in the terminal or in the browser."""
    from aggravation_env import InputError, fill_seats, load_players, make_player, rules_for
    from aggravation_env.util.imports import require_extra

    from ..identity import require_no_coalition
    from ..viewer import judge as judging
    from ..viewer.human_game import HumanGame

    if web:
        require_extra("web", "Playing in the browser", "flask", "waitress")
    elif port is not None:
        print("Warning: --port has no effect without --web.", file=sys.stderr)
    names = [name for part in split_players(opponents, "+") for name in split_players(part, ",")] if opponents else []
    judges = [] if judge is None else [judge]
    rules = rules_for([*names, *judges], **rule_options)
    strongest = functools.cache(lambda: judging.strongest_player(rules))  # it may have to solve the game first
    players: list[Any] = names or [make_player("expert", rules) if strongest().name == "race" else strongest()]
    loaded = load_players([*players, *judges], rules, seed=None if seed is None else seed + 1, sample=sample, **loading)
    others, agent = (loaded[:-1], loaded[-1]) if judges else (loaded, None)
    if sample and not any(player.sample for player in others):
        raise InputError("--sample cannot apply: no opponent is a policy, and a judge makes no moves. Leave it out.")
    require_no_coalition(others, "a game with a person")
    print_notes(loaded)
    seated = fill_seats(others[0] if len(others) == 1 else others, rules)
    human = HumanGame(rules, seated, seat, seed, judging.Judge(strongest(), agent), record)
    if web:
        from ..viewer.server import serve

        serve(human, PORT if port is None else port)
    else:
        from ..viewer.terminal import play_in_terminal

        play_in_terminal(human)
