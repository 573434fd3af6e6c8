"""`aggravation dataset`."""

from typing import Annotated, Any

from typer import Argument, Option

from ..text import printable
from .options import (
    PLAYER_HELP,
    Sample,
    Seed,
    number_option,
    opponent_tables,
    with_loading_flags_beside_observation,
    with_rule_flags,
)
from .output import only_results_on_stdout, print_notes_in, rate

_OPPONENTS_HELP = "One player for all other seats, or A+B+C with one for each. By default expert."
_POOL_HELP = "In place of --opponents: each other seat draws its player from these for each game. A=3 is a weight."
_OBSERVATION_HELP = "What is recorded: holes, board, moves, values or marbles. Or MODULE:NAME of your own Observation."
_SHARE_HELP = "The chance, from 0 to 1, that a random legal move is played in place of the player's."


@with_rule_flags
@with_loading_flags_beside_observation
def dataset(
    dataset_id: Annotated[str, Argument(metavar="ID", help="A new name, such as aggravation/expert-v0.")],
    player: Annotated[str, Argument(help=PLAYER_HELP)],
    games: Annotated[int, number_option("How many games. Each is one episode.")] = 1000,
    opponents: Annotated[list[str] | None, Option(help=_OPPONENTS_HELP)] = None,
    pool: Annotated[list[str] | None, Option(metavar="A,B,...", help=_POOL_HELP)] = None,
    observation: Annotated[str, Option(help=_OBSERVATION_HELP)] = "moves",
    random_share: Annotated[float, Option(metavar="SHARE", help=_SHARE_HELP)] = 0.0,
    skip_forced: Annotated[bool, Option("--skip-forced", help="Leave out the moves that offer no choice.")] = False,
    seed: Seed = 0,
    sample: Sample = False,
    *,
    loading: dict[str, Any],
    rule_options: dict[str, Any],
) -> None:
    """Record a player's games as a Minari data set, for offline RL."""
    import aggravation_agents as agents
    from aggravation_env import InputError, load_players, rules_for
    from aggravation_env.util.phrases import counted, joined

    from ..datasets import ABOUT

    table, *others = opponent_tables(opponents, pool, None) or [["expert"]]
    if others:
        raise InputError("A data set has one table. Give --opponents A+B+C for its seats, or --pool A,B to draw them.")
    with only_results_on_stdout():
        rules, shown = rules_for([player, *table], **rule_options), loading.pop("player_observation", None)
        try:
            (loaded,) = load_players(
                [player], rules, sample=sample, observation=shown, default_observation=observation, **loading
            )
        except InputError as error:
            raise InputError(str(error).replace("--observation", "--player-observation")) from error
        options: dict[str, Any] = {"observation": observation, "skip_forced": skip_forced, "random_share": random_share}
        seats = table[0] if len(table) == 1 else table
        written = agents.write_dataset(
            dataset_id, loaded, rules, games, seed, opponents=seats, progress=True, **options
        )
    metadata = written.storage.metadata
    size = [counted(len(written), "game"), counted(written.total_steps, "step"), f"{metadata['dataset_size']:,.1f} MB"]
    print(printable(f"Wrote {dataset_id} to {written.storage.data_path.parent}: {joined(size)}."))
    about = metadata[ABOUT]
    print(printable(metadata["description"]), f"It won {rate(about['win_rate'], about['interval'])} of them.")
    print_notes_in([about["player"], *about["opponents"]])
