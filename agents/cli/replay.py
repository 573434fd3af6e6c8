"""`aggravation replay`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from .options import Json, Judge, number_option, path, path_option, with_loading_flags
from .output import only_results_on_stdout, print_json, print_notes


@with_loading_flags
def replay(
    game: Annotated[Path, Argument(parser=path, metavar="GAME", help="A game record.")],
    html: Annotated[Path | None, path_option("Write an annotated, self-contained page.")] = None,
    gif: Annotated[Path | None, path_option("Write an animation.")] = None,
    depth: Annotated[int | None, number_option("Rolls that the player who grades the moves searches ahead.")] = None,
    as_json: Json = False,
    judge: Judge = None,
    *,
    loading: dict[str, Any],
) -> None:
    """Step through a recorded game, with every decision graded."""
    from aggravation_env import InputError, load_player, read_record
    from aggravation_env.util.files import require_new, write_atomically

    from ..viewer import judge as judging
    from ..viewer.analysis import Review
    from ..viewer.pages import animate, replay_page
    from ..viewer.terminal import step_through

    written = [file for file in (html, gif) if file]
    for file in written:
        require_new(file)
    if judge is None and loading:
        flag = "--" + next(iter(loading)).replace("_", "-")
        raise InputError(f"{flag} is for a --judge of your own. Name one, or leave it out.")
    record = read_record(game)
    with only_results_on_stdout():
        agent = None if judge is None else load_player(judge, record.rules, **loading)
        print_notes([] if agent is None else [agent])
        review = Review(record, judging.Judge(judging.strongest_player(record.rules), agent, depth), numbered=not html)
    if html:
        write_atomically(html, replay_page(review), replace=False)
    if gif:
        write_atomically(gif, animate(record), replace=False)
    if as_json:
        print_json(review.analysis.to_dict())
    elif written:
        print("Wrote", " and ".join(map(str, written)))
    else:
        step_through(review)
