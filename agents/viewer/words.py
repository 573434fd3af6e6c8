"""The game in words, for the browser and the terminal alike: players, moves, rolls and the rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from aggravation_env import Board, Game, Move, Record, Rules, Turn

YOU = "you"  # a person's name in a record
_BASE, _DIE = 0, range(1, 7)
_COLOURS = ("Blue", "Orange", "Green", "Yellow", "Pink", "Black")  # as `board_drawing` paints them
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_RANKS = {2: ("front", "rear"), 3: ("front", "middle", "rear"), 4: ("front", "second", "third", "rear")}


class Roll(NamedTuple):
    """One roll of a record, with the sentence that tells it."""

    game: Game  # with this die cast
    move: Move | None
    words: str


class Narrator:
    """Tells a game to the player `you`, if there is one. With `numbered`, each colour comes with its player number."""

    def __init__(self, rules: Rules, you: int | None, *, numbered: bool = False) -> None:
        self.rules, self.you, self._board, self._numbered = rules, you, Board(rules), numbered

    def colour(self, player: int) -> str:
        return f"{_COLOURS[player]} ({player})" if self._numbered else _COLOURS[player]

    def name(self, player: int) -> str:
        return "you" if player == self.you else self.colour(player)

    def _whose(self, player: int) -> str:
        return "your" if player == self.you else f"{self.colour(player)}'s"

    def yours_first(self, players: Iterable[int]) -> list[int]:
        return sorted(players, key=lambda player: player != self.you)

    def members(self, side: int) -> list[int]:
        return self.yours_first(range(side, self.rules.players, self.rules.sides))

    def side(self, side: int) -> str:
        return joined(map(self.name, self.members(side)))

    def is_on_your_side(self, player: int) -> bool:
        return self.you in self.members(player % self.rules.sides)

    def teams(self) -> str:
        """Who plays against whom; empty in a game without teams."""
        sides = sorted(range(self.rules.teams or 0), key=lambda side: not self.is_on_your_side(side))
        return f"Teams: {' against '.join(map(self.side, sides))}." if sides else ""

    def end(self, winners: tuple[int, ...]) -> str:
        if not winners:
            return "The game is unfinished."
        verb = "win" if len(winners) > 1 or self.you in winners else "wins"
        return capitalized(f"{self.side(winners[0])} {verb}{'!' if self.you in winners else '.'}")

    def move(self, game: Game, move: Move) -> str:
        """A legal move in words, which differ from those of every other in the position."""
        if move.aggravates is None:
            return self._motion(game, move)
        is_partner = move.aggravates % self.rules.sides == move.owner % self.rules.sides
        return f"{self._motion(game, move)} and hits {self.name(move.aggravates)}{', a partner' if is_partner else ''}"

    def _motion(self, game: Game, move: Move) -> str:
        board = self._board
        if move.source == _BASE:
            return "a marble starts"
        if move.source == board.center:
            star = "last" if move.target == board.stars[-1] else _ORDINALS[board.stars.index(move.target)]
            return f"a marble leaves the center for the {star} star"
        if board.is_home(move.source):
            return f"a marble moves up to the {_ORDINALS[move.target - board.home]} hole of Home"
        on_track = [hole for hole in reversed(game.marbles[move.owner]) if _BASE < hole < board.home]
        if len(on_track) > 1:
            marble = f"the {_RANKS[len(on_track)][on_track.index(move.source)]} marble"
        else:
            marble = "the marble on the track" if board.center in game.marbles[move.owner] else "a marble"
        if move.target == board.center:
            return f"{marble} enters the center"
        if board.is_home(move.target):
            return f"{marble} comes Home"
        hops = move.action % (self.rules.arms + 1)
        steps = len(move.path) - hops
        parts = [f"hops {counted(hops, 'star')}"] * bool(hops) + [f"moves {counted(steps, 'hole')}"] * bool(steps)
        onto = " onto a star" if steps and self.rules.shortcuts and move.target in board.stars else ""
        return f"{marble} {', then '.join(parts)}{onto}"

    def why_no_move(self, game: Game) -> str:
        """What holds back each marble that is not yet Home. The paths come from the board, which states the rules."""
        board, own, reasons = self._board, game.marbles[game.owner], []
        for hole in (hole for hole in reversed(own) if not board.is_home(hole)):
            paths = [path for _, path in board.paths(hole, game.roll)]
            if not paths and hole in (_BASE, board.center):
                rolls = joined((f"a {roll}" for roll in _DIE if any(board.paths(hole, roll))), "or")
                reasons.append(f"leaving {'Base' if hole == _BASE else 'the center'} takes {rolls}")
            elif not paths:
                reasons.append("it would go past the end of Home")
            elif all(set(path) & set(own) for path in paths):
                reasons.append("a marble cannot pass or land on its own colour")
            else:
                reasons.append("a marble on a safe star cannot be hit")
        return "; ".join(dict.fromkeys(reasons))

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
        return capitalized(f"{self.name(player)} hit {self._whose(victim)} marble and sent it back to Base.")

    def moving_for(self, partner: int) -> str:
        return f"All your marbles are Home, so you now move {self._whose(partner)} marbles."


def goal(rules: Rules) -> str:
    marbles = "all your team's marbles" if rules.teams else "all your marbles" if rules.marbles > 1 else "your marble"
    return f"Be the first to bring {marbles} from Base, clockwise round the board, into Home."


def how_to_play(rules: Rules) -> dict[str, str]:
    """A few sentences under each heading. Only what holds under these rules is said."""
    six = "even if it could not be used" if rules.unused_six_rolls_again else "but only if it moved a marble"
    told = {
        "A turn": f"Roll the die and move one marble that many holes. If you can move, you must. A 6 gives another "
        f"roll, {six}.",
        "Base and Start": "Marbles wait in Base, the pad in your colour. A 1 or a 6 puts one on Start, the track hole "
        "in your colour.",
        "Home": "Home is the row of four holes in your colour. A marble turns into it just before it would reach "
        "Start again. It cannot go past the end, so the roll must fit.",
        "Hitting": "Land on a marble of another colour, and it goes back to its Base: you aggravate it. You may jump "
        "other colours, but never pass or land on your own. Marbles in Base and Home are safe.",
    }
    if rules.shortcuts:
        leave = "may leave at any star" if rules.star_exit == "any" else "must hop on to the last star before its Home"
        told["Stars"] = (
            f"A marble that begins its move on a star may hop clockwise from star to star, one count for each hop. It "
            f"{leave}, and spends the rest of the roll on the track. It never hops past its last star."
        )
        onto = "any star" if rules.center_exit == "any" else "the last star before its Home"
        told["The center"] = (
            f"The center is one step on from any star. A marble enters it by exact count, and not after a hop. It "
            f"leaves only with a 1, onto {onto}."
        )
    if rules.safe_stars:
        told["Safe stars"] = "A marble on a star cannot be landed on."
    if rules.teams:
        told["Teams"] = (
            "Partners can hit each other. Once all your marbles are Home, you use your turns to move a partner's."
        )
    return told


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(words: Iterable[object], last: str = "and") -> str:
    *first, final = map(str, words)
    return f"{', '.join(first)} {last} {final}" if first else final


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def your_seat(record: Record) -> int | None:
    """The player number of the person in a record, if it has exactly one."""
    return record.players.index(YOU) if record.players.count(YOU) == 1 else None


# The rest tells moves by the numbers of their holes. Programs read these texts in JSON, so they do not change.


def hole_text(rules: Rules, hole: int) -> str:
    board = Board(rules)
    if named := {0: "Base", 1: "Start", board.center: "the center"}.get(hole):
        return named
    return f"Home {hole}" if board.is_home(hole) else f"star {hole}" if hole in board.stars else str(hole)


def holes_text(rules: Rules, move: Move) -> str:
    return f"{hole_text(rules, move.source)} to {hole_text(rules, move.target)}"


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
