"""The game in words, for people and language models alike: players, holes, moves and the rules."""

from __future__ import annotations

from .board import BASE, ROLLS, START, Board
from .game import Game, Move
from .rules import Rules, members
from .util.phrases import capitalized, counted, joined

_COLOURS = ("Blue", "Orange", "Green", "Yellow", "Pink", "Black")  # as `render.py` paints them
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_RANKS = {2: ("front", "rear"), 3: ("front", "middle", "rear"), 4: ("front", "second", "third", "rear")}


class Narrator:
    """Tells of players and moves, in the words of the prompts, the terminal and the browser.

    Args:
        rules: The rules.
        you: The player who is spoken to, or None.
        numbered: Give each colour with its player number.
    """

    def __init__(self, rules: Rules, you: int | None, *, numbered: bool = False) -> None:
        self.rules, self.you, self._board, self._numbered = rules, you, Board(rules), numbered

    def colour(self, player: int) -> str:
        """The colour of the marbles of `player`."""
        return f"{_COLOURS[player]} ({player})" if self._numbered else _COLOURS[player]

    def name(self, player: int) -> str:
        """What `player` is called: "you", or its colour."""
        return "you" if player == self.you else self.colour(player)

    def side(self, side: int) -> str:
        """The players of a `side`, such as "you and Green"."""
        return joined(map(self.name, sorted(members(self.rules, side), key=lambda player: player != self.you)))

    def teams(self) -> str:
        """Who plays against whom; empty in a game without teams."""
        sides = sorted(range(self.rules.teams or 0), key=lambda side: self.you not in members(self.rules, side))
        if len(sides) == 3:
            return f"Three teams: {'; '.join(map(self.side, sides))}."
        return f"Teams: {' against '.join(map(self.side, sides))}." if sides else ""

    def moving_for(self, partner: int) -> str:
        """The sentence for when you move the marbles of a `partner`."""
        return f"All your marbles are Home, so you now move {self.colour(partner)}'s marbles."

    def end(self, winners: tuple[int, ...]) -> str:
        """The result of a game with these `winners`."""
        if not winners:
            return "The game is unfinished."
        verb = "win" if len(winners) > 1 or self.you in winners else "wins"
        return capitalized(f"{self.side(winners[0])} {verb}{'!' if self.you in winners else '.'}")

    def move(self, game: Game, move: Move) -> str:
        """A legal `move` of `game` in words, which differ from those of every other move there."""
        if move.aggravates is None:
            return self._motion(game, move)
        is_partner = move.aggravates % self.rules.sides == move.owner % self.rules.sides
        return f"{self._motion(game, move)} and hits {self.name(move.aggravates)}{', a partner' if is_partner else ''}"

    def _motion(self, game: Game, move: Move) -> str:
        board = self._board
        if move.source == BASE:
            return "a marble starts"
        if move.source == board.center:
            star = "last" if move.target == board.stars[-1] else _ORDINALS[board.stars.index(move.target)]
            return f"a marble leaves the center for the {star} star"
        if board.is_home(move.source):
            return f"a marble moves up to the {_ORDINALS[move.target - board.home]} hole of Home"
        on_track = [hole for hole in reversed(game.marbles[move.owner]) if BASE < hole < board.home]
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
        """Why the roll of `game` cannot be used: what holds back each marble that is not yet Home."""
        board, own, reasons = self._board, game.marbles[game.owner], []
        for hole in (hole for hole in reversed(own) if not board.is_home(hole)):
            paths = [path for _, path in board.paths(hole, game.roll)]
            if not paths and hole in (BASE, board.center):
                rolls = joined((f"a {roll}" for roll in ROLLS if any(board.paths(hole, roll))), "or")
                reasons.append(f"leaving {'Base' if hole == BASE else 'the center'} takes {rolls}")
            elif not paths:
                reasons.append("it would go past the end of Home")
            elif all(set(path) & set(own) for path in paths):
                reasons.append("a marble cannot pass or land on its own colour")
            else:
                reasons.append("a marble on a safe star cannot be hit")
        return "; ".join(dict.fromkeys(reasons))


def hole_text(rules: Rules, hole: int) -> str:
    """A `hole` under these `rules`, by its name or its number: "Base", "Start", "7", "star 20", "Home 57"."""
    board = Board(rules)
    if named := {BASE: "Base", START: "Start", board.center: "the center"}.get(hole):
        return named
    return f"Home {hole}" if board.is_home(hole) else f"star {hole}" if hole in board.stars else str(hole)


def holes_text(rules: Rules, move: Move) -> str:
    """Where a `move` goes under these `rules`, such as "4 to star 6". Programs read it in JSON, so it stays."""
    return f"{hole_text(rules, move.source)} to {hole_text(rules, move.target)}"


def goal(rules: Rules) -> str:
    """How a game under these `rules` is won, in one sentence."""
    marbles = "all your team's marbles" if rules.teams else "all your marbles" if rules.marbles > 1 else "your marble"
    return f"Be the first to bring {marbles} from Base, clockwise round the board, into Home."


def how_to_play(rules: Rules) -> dict[str, str]:
    """The `rules` as a few sentences under each heading. Only what holds under them is said."""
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
        leave = (
            "may leave at any star"
            if rules.star_exit == "any"
            else "keeps hopping until its count or its stars run out"
        )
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
            "Partners can hit each other. Once all your marbles are Home, you use your turns to move those of the next "
            "partner who has not finished."
        )
    return told
