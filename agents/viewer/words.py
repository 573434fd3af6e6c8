"""What the browser and the terminal say of a game's rolls, beyond the game's own words for moves and rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from aggravation_env import Game, Move, Record, Rules, Turn
from aggravation_env.text import Narrator, holes_text
from aggravation_env.util.phrases import capitalized

YOU = "you"  # a person's name in a record


class Roll(NamedTuple):
    """One roll of a record, with the sentence that tells it."""

    game: Game  # with this die cast
    move: Move | None
    words: str


class Commentator(Narrator):
    """Tells a game roll by roll."""

    def yours_first(self, players: Iterable[int]) -> list[int]:
        return sorted(players, key=lambda player: player != self.you)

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
