"""A game so far, as its human player needs it: the log, what is new in it, and what to do now."""

from __future__ import annotations

import dataclasses
import itertools

from aggravation_env import Game

from .words import Narrator, Roll, counted, joined


@dataclasses.dataclass(frozen=True)
class Entry:
    """One move, or all the passes between two moves."""

    last: int  # the index of its last roll
    kind: str  # move, hit, hit-on-you (or on your team), or passes
    words: str
    folded: list[str]  # each pass, if there are several


@dataclasses.dataclass(frozen=True)
class GameLog:
    entries: list[Entry]
    first_new: int  # the index of the first roll after your last move
    notices: list[str]  # what you must not miss
    prompt: str  # your roll, or the result


def game_log(narrator: Narrator, rolls: list[Roll], game: Game) -> GameLog:
    """`game` is the position after `rolls`: your turn, or the end."""
    entries = []
    for are_moves, group in itertools.groupby(enumerate(rolls), key=lambda pair: pair[1].move is not None):
        run = dict(group)
        if are_moves:
            entries += [Entry(index, _kind(narrator, roll), roll.words, []) for index, roll in run.items()]
        else:
            entries.append(_passes(narrator, max(run), list(run.values())))
    yours = [index for index, roll in enumerate(rolls) if roll.move and roll.game.player == narrator.you]
    first_new = yours[-1] + 1 if yours else 0
    notices = [
        narrator.hit(before.player, move.aggravates)
        for before, move, _ in rolls[first_new:]
        if move and move.aggravates is not None and narrator.is_on_your_side(move.aggravates)
    ]
    if game.winners:
        return GameLog(entries, first_new, notices, narrator.end(game.winners))
    if game.owner != game.player:
        notices.append(narrator.moving_for(game.owner))
    return GameLog(entries, first_new, notices, f"{narrator.cast(game, rolls)}. Choose a move.")


def _kind(narrator: Narrator, roll: Roll) -> str:
    victim = roll.move.aggravates if roll.move else None
    return "move" if victim is None else "hit-on-you" if narrator.is_on_your_side(victim) else "hit"


def _passes(narrator: Narrator, last: int, passes: list[Roll]) -> Entry:
    """The reasons for your own passes stay in sight."""
    if len(passes) == 1:
        return Entry(last, "passes", passes[0].words, [])
    your_dice: dict[str, list[int]] = {}
    for game in (roll.game for roll in passes if roll.game.player == narrator.you):
        your_dice.setdefault(narrator.why_no_move(game), []).append(game.roll)
    yours = "".join(f" Your {joined(dice)}: {reason}." for reason, dice in your_dice.items())
    words = f"{counted(len(passes), 'roll')} could not be used.{yours}"
    return Entry(last, "passes", words, [roll.words for roll in passes])
