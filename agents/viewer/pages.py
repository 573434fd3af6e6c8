"""What the browser is given: the board's drawing, the positions, and the self-contained replay page."""

from __future__ import annotations

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

from aggravation_env import Record, Rules, board_drawing
from aggravation_env.common.shipped import shipped_folder

from .analysis import Analysis
from .words import describe_end, describe_turn

_FILES = Path(__file__).parent / "static"
_ALLOWED = "style-src 'unsafe-inline'; img-src data:; connect-src 'self'"


def frames_of(record: Record) -> list[dict[str, Any]]:
    """Each roll with the marbles before it, and last the final position."""
    frames: list[dict[str, Any]] = [
        {
            "marbles": game.marbles,
            "player": turn.player,
            "roll": turn.roll,
            "move": move._asdict() if move else None,
            "text": describe_turn(record.rules, turn),
        }
        for (game, move), turn in zip(record.positions(), record.turns, strict=True)
    ]
    final = record.final_position()
    return [
        *frames,
        {"marbles": final.marbles, "winners": final.winners, "text": describe_end(final.winners)},
    ]


def _page(name: str, rules: Rules, data: dict[str, Any]) -> str:
    """One file with its style, script and data inside. Its policy lets nothing else load or run."""
    folder = shipped_folder(_FILES)
    body, style, shared, own = (
        (folder / file).read_text(encoding="utf-8") for file in (f"{name}.html", "style.css", "board.js", f"{name}.js")
    )
    script = f"{shared}\n{own}"
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; script-src 'sha256-{digest}'; {_ALLOWED}"
    embedded = json.dumps({"drawing": board_drawing(rules), **data}, separators=(",", ":")).replace("<", "\\u003c")
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n<link rel="icon" href="data:,">\n'
        f"<title>Aggravation</title>\n<style>{style}</style>\n{body}"
        f'<script id="data" type="application/json">{embedded}</script>\n<script>{script}</script>\n</html>\n'
    )


def replay_page(record: Record, analysis: Analysis) -> str:
    return _page("replay", record.rules, {"frames": frames_of(record), "analysis": analysis.to_dict()})


def play_page(rules: Rules) -> str:
    return _page("play", rules, {})
