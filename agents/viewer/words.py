"""What the browser and the terminal say of a game's rolls, beyond the game's own words for moves and rules."""

from __future__ import annotations

import dataclasses
import itertools
from typing import NamedTuple

from aggravation_env import Game, Move, Record, Rules, Turn
from aggravation_env.text import Narrator, holes_text
from aggravation_env.util.phrases import capitalized, counted, joined

YOU = "you"  # a person's name in a record


class Roll(NamedTuple):
    """One roll of a record, with the sentence that tells it."""

    game: Game  # with this die cast
    move: Move | None
    words: str


class Commentator(Narrator):
    """Tells a game roll by roll."""

    def is_on_your_side(self, player: int) -> bool:
        return self.you is not None and player % self.rules.sides == self.you % self.rules.sides

    def cast(self, game: Game, earlier: list[Roll]) -> str:
        """Who rolled what, and for whom, after the `earlier` rolls."""
        again = "again, " if earlier and earlier[-1].game.player == game.player else ""
        verb = "roll" if game.player == self.you else "rolls"
        partner = "" if game.owner == game.player else f" for {self.name(game.owner)}"
        return capitalized(f"{self.name(game.player)} {verb} {again}a {game.roll}{partner}")

    def rolls(self, record: Record) -> list[Roll]:
        rolls: list[Roll] = []
        for game, move in record.positions():
            cast = self.cast(game, rolls)
            used = f": {self.move(game, move)}" if move else f" and cannot move: {self.why_no_move(game)}"
            rolls.append(Roll(game, move, f"{cast}{used}."))
        return rolls

    def hit(self, player: int, victim: int) -> str:
        whose = "your" if victim == self.you else f"{self.colour(victim)}'s"
        return capitalized(f"{self.name(player)} hit {whose} marble and sent it back to Base.")


def your_seat(record: Record) -> int | None:
    """The player number of the person in a record, if it has exactly one."""
    return record.players.index(YOU) if record.players.count(YOU) == 1 else None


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


def game_log(narrator: Commentator, rolls: list[Roll], game: Game) -> GameLog:
    """The log of `rolls`, after which `game` is the position: your turn, or the end."""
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


def _kind(narrator: Commentator, roll: Roll) -> str:
    victim = roll.move.aggravates if roll.move else None
    return "move" if victim is None else "hit-on-you" if narrator.is_on_your_side(victim) else "hit"


def _passes(narrator: Commentator, last: int, passes: list[Roll]) -> Entry:
    """Passes in a row, folded into one entry that still gives the reasons for your own."""
    if len(passes) == 1:
        return Entry(last, "passes", passes[0].words, [])
    your_dice: dict[str, list[int]] = {}
    for game in (roll.game for roll in passes if roll.game.player == narrator.you):
        your_dice.setdefault(narrator.why_no_move(game), []).append(game.roll)
    yours = "".join(f" Your {joined(dice)}: {reason}." for reason, dice in your_dice.items())
    words = f"{counted(len(passes), 'roll')} could not be used.{yours}"
    return Entry(last, "passes", words, [roll.words for roll in passes])


# The rest tells moves by the numbers of their holes. Programs read these texts in JSON, so they do not change.


def move_text(rules: Rules, move: Move) -> str:
    hit = "" if move.aggravates is None else f", aggravating player {move.aggravates}"
    return holes_text(rules, move) + hit


def turn_text(rules: Rules, turn: Turn) -> str:
    partner = f" for player {turn.move.owner}" if turn.move and turn.move.owner != turn.player else ""
    played = move_text(rules, turn.move) if turn.move else "no move"
    return f"Player {turn.player} rolls {turn.roll}{partner}: {played}."


def end_text(winners: tuple[int, ...]) -> str:
    if not winners:
        return "The game is unfinished."
    return f"Players {' and '.join(map(str, winners))} win." if len(winners) > 1 else f"Player {winners[0]} wins."
