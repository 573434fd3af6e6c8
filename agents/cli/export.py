"""`aggravation export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .options import Networks, path, with_rule_flags
from .output import only_results_on_stdout

_OBSERVATION_HELP = "Your own Observation, for a checkpoint that was trained on it."


@with_rule_flags
def export(
    player: Annotated[str, Argument(help="A run folder, a checkpoint or a champion's name.")],
    out: Annotated[Path, Argument(parser=path, metavar="OUT.onnx", help="A new file.")],
    network: Networks = None,
    observation: Annotated[str | None, Option(metavar="MODULE:NAME", help=_OBSERVATION_HELP)] = None,
    *,
    rule_options: dict[str, Any],
) -> None:
    """Write a trained player as an ONNX file, which plays without torch and without your code."""
    import aggravation_agents as agents
    from aggravation_env import rules_for

    with only_results_on_stdout():
        rules = rules_for([player], **rule_options)
        agents.export(player, out, rules, network=network, observation=observation)
    print(f"Wrote {out}, for {rules!r}.")
