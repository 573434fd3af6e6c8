"""Games as pictures: the two pages for the browser, each one file, and the GIF."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import importlib.resources
import io
import json
from collections.abc import Iterator
from typing import Any

from PIL import Image

from aggravation_env import InputError, Move, Record, Rules, board_drawing, draw_image
from aggravation_env.text import goal, holes_text, how_to_play
from aggravation_env.util.phrases import capitalized, counted, joined

from .analysis import LEGEND, Review, Step, points
from .human_game import MOST_LISTED, HumanGame, SavedGame
from .judge import Column
from .words import YOU, Commentator, end_text, game_log, move_text, turn_text, your_seat

MAX_FRAMES = 3000
_MOVE_MS, _END_MS = 450, 2500
_ALLOWED = "style-src 'unsafe-inline'; img-src data:; connect-src 'self'"


def replay_page(review: Review, address: str | None = None) -> str:
    """The review of a game. With the `address` at which a server has it, the page links to that server."""
    record, analysis, narrator = review.record, review.analysis, review.narrator
    totals = [
        {
            "player": player,
            "label": review.label(player),
            "luck": points(analysis.totals[player].luck, signed=True),
            "lost": points(analysis.totals[player].error),
            "costliest": [{"step": index, "words": review.summary(index)} for index in review.costliest(player)],
            "remark": review.remark(player),
        }
        for player in review.players
    ]
    data = {
        "address": address,
        "steps": [_step(step, analysis.columns) for step in review.steps],
        "end": {"marbles": record.final_position().marbles, "winners": analysis.winners, "words": review.result},
        "columns": [{"player": column.whose, "heading": column.heading} for column in analysis.columns],
        "sides": [_side_label(review, side) for side in range(record.rules.sides)],
        "totals": totals,
        "focus": review.focus,
        "opensOnMistake": bool(analysis.studied),
        "grading": review.grading,
        "meanings": review.judge.meanings,
        "legend": LEGEND,
    }
    return _page("replay", "Aggravation: review", ["graph"], _table(narrator, record) | data)


def play_page(human: HumanGame, server: str) -> str:
    """The page for playing, which asks the server with the id `server` for each `play_state`."""
    data = _table(Commentator(human.rules, human.seat), human.record) | {"server": server, "table": _table_id(human)}
    return _page("play", "Aggravation", ["log"], data)


def play_state(human: HumanGame) -> dict[str, Any]:
    """The game under way. Its "frames" are each roll with the marbles before it, and then the position now."""
    rules, game, narrator = human.rules, human.game, Commentator(human.rules, human.seat)
    rolls = narrator.rolls(human.record)
    frames = [
        {
            "marbles": roll.game.marbles,
            "player": turn.player,
            "roll": turn.roll,
            "move": turn.move._asdict() if turn.move else None,
            "text": turn_text(rules, turn),
            "words": roll.words,
        }
        for roll, turn in zip(rolls, human.record.turns, strict=True)
    ]
    now = {"marbles": game.marbles, "winners": game.winners, "text": end_text(game.winners)}
    return {
        "token": human.token,
        "seat": human.seat,
        "game": human.path.stem,
        "table": _table_id(human),
        "names": human.record.players,
        "frames": [*frames, now if game.winners else now | {"player": game.player, "roll": game.roll}],
        "moves": [
            _move(rules, move, narrator.move(game, move)) | {"text": move_text(rules, move)}
            for move in game.legal_moves()
        ],
        "log": dataclasses.asdict(game_log(narrator, rolls, game)),
    }


def earlier_games(human: HumanGame) -> dict[str, Any]:
    """The list of earlier games, the newest first."""
    games = human.earlier_games()
    note = f"These are the last {MOST_LISTED}. aggravation replay opens any other." * (len(games) == MOST_LISTED)
    return {"games": [_saved_game(human, game) for game in games], "note": note}


def animate(record: Record) -> bytes:
    """A GIF with a frame for each move: the die about to be used, and the path of the move before."""
    moves = [(game, move) for game, move in record.positions() if move]
    if len(moves) >= MAX_FRAMES:
        raise InputError(f"A GIF holds at most {MAX_FRAMES:,} moves, and this game has {len(moves):,}. Use --html.")
    games = [*(game for game, _ in moves), record.final_position()]
    palette = draw_image(games[0]).quantize(96)

    def frames() -> Iterator[Image.Image]:
        for game, last in zip(games, [None, *(move for _, move in moves)], strict=True):
            yield draw_image(game, last).quantize(palette=palette, dither=Image.Dither.NONE)

    file, images = io.BytesIO(), frames()
    next(images).save(
        file, "GIF", save_all=True, append_images=images, duration=[*[_MOVE_MS] * len(moves), _END_MS], loop=0
    )
    return file.getvalue()


def _page(name: str, title: str, scripts: list[str], data: dict[str, Any]) -> str:
    """One file with its style, script and data inside. Its policy lets nothing else load or run."""
    files = [f"{name}.html", "style.css", *(f"{script}.js" for script in ("common", "board", *scripts, name))]
    folder = importlib.resources.files(__package__) / "static"
    body, style, *parts = ((folder / file).read_text(encoding="utf-8") for file in files)
    script = "\n".join(parts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; script-src 'sha256-{digest}'; {_ALLOWED}"
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n<link rel="icon" href="data:,">\n'
        f"<title>{title}</title>\n<style>{style}</style>\n{body}"
        f'<script id="data" type="application/json">{embedded}</script>\n<script>{script}</script>\n</html>\n'
    )


def _table(narrator: Commentator, record: Record) -> dict[str, Any]:
    """What both pages show of the board, the players and the rules."""
    rules = record.rules
    players = [
        {
            "name": capitalized(narrator.name(player)),
            "playedBy": narrator.colour(player) if player == narrator.you else name,
            "side": player % rules.sides,
        }
        for player, name in enumerate(record.players)
    ]
    return {
        "drawing": board_drawing(rules),
        "you": narrator.you,
        "players": players,
        "teams": narrator.teams(),
        "goal": goal(rules),
        "rules": how_to_play(rules),
    }


def _side_label(review: Review, side: int) -> str:
    rules = review.record.rules
    names = dict.fromkeys(name for name in review.record.players[side :: rules.sides] if name != YOU)
    return capitalized(review.narrator.side(side)) + (f" ({', '.join(names)})" if names else "")


def _table_id(human: HumanGame) -> str:
    """It changes whenever the page must be made anew."""
    return repr((human.rules, human.record.players))


def _saved_game(human: HumanGame, game: SavedGame) -> dict[str, Any]:
    record = game.record
    began = "{}-{}-{} {}:{}".format(game.id[5:9], *(game.id[at : at + 2] for at in (9, 11, 14, 16)))
    others = joined(dict.fromkeys(name for name in record.players if name != YOU) or [YOU])
    result = Commentator(record.rules, your_seat(record)).end(game.winners)
    return {
        "id": game.id,
        "words": f"{began}, {record.rules.players} players, with {others}. "
        + (result if game.winners else f"Unfinished after {counted(game.moves, 'move')} of yours."),
        "finished": bool(game.winners),
        "obstacle": "" if game.winners else human.obstacle_to(record),
    }


def _move(rules: Rules, move: Move, words: str) -> dict[str, Any]:
    return {**move._asdict(), "words": capitalized(words), "holes": holes_text(rules, move)}


def _step(step: Step, columns: list[Column]) -> dict[str, Any]:
    game, grade = step.roll.game, step.grade
    by_column = zip(*(legal.numbers for legal in grade.moves), strict=True)
    tops = [max((number for number in numbers if number is not None), default=None) for numbers in by_column]
    return {
        "marbles": game.marbles,
        "player": game.player,
        "owner": game.owner,
        "roll": game.roll,
        "words": step.roll.words,
        "luck": step.luck,
        "verdict": step.verdict,
        "chances": [round(max(chance, 0.0), 4) for chance in grade.chances],
        "played": grade.action,
        "better": grade.best_action if grade.is_mistake else None,
        "moves": [
            {
                **_move(game.rules, move, step.move_words[move.action]),
                "figures": list(map(Column.figure, columns, numbers)),
                "isTop": [number == top for number, top in zip(numbers, tops, strict=True)],
            }
            for move, numbers in step.choices
        ],
    }
