"""The game as text, for language models: the rules, a prompt for each decision, and the reading of replies."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .board import BASE, START, Board
from .game import Game, Move
from .players.base import LoadedPlayer, PlayerError, PlayerForAnyRules
from .players.built_in import ScriptedPlayer
from .rules import Rules, require_rules
from .states import States, require_states
from .util.checks import IllegalMoveError, InputError, blamed, flag, raised, shown, whole_number
from .util.phrases import capitalized, counted, joined
from .util.threads import stop_if_unwanted
from .words import Narrator, goal, hole_text, holes_text, how_to_play

__all__ = [
    "LoadedTextPlayer",
    "Narrator",
    "TextPlayer",
    "goal",
    "hole_text",
    "holes_text",
    "how_to_play",
    "listed_moves",
    "parse_answer",
    "parse_move",
    "prompt",
    "rules_text",
]

_REQUEST = "Choose the move that is most likely to win. End with a line `Answer: N`, where N is its number."

# A reply is read in lower case, and with single spaces in place of its decoration.
_AS_ANSWER = re.compile(r"\\boxed|<answer>|\bcorrection:")
_DECORATION = re.compile(
    r"""<\|\w{1,30}\|> | </?[a-z]{1,12}>  # special tokens and HTML
    | \\(?:text\w*|math\w*|[][()])  # LaTeX
    | [*_`#$<>"'\u2018\u2019\u201c\u201d{}\[\]]  # Markdown, quotes and brackets""",
    re.VERBOSE,
)
_NUMBER = r"(?:(?:move|option|number|no\.|n ?=) ?){0,2}\(? ?([0-9]{1,9})(?![^\W_])"
_ANSWER = re.compile(
    # Talk about an answer is none, as in "why this answer:" and "maybe the answer is 1".
    r"(?P<aside>\b(?:other|alternat\w+|second.best|wrong|previous|(?:why|of|for) (?:the|this|my)) answer\b"
    r"|\b(?:if|unless|maybe|perhaps|at first)\b"
    r"(?:(?!\b(?:so|thus|therefore|hence)\b)[^.!?:\n]){0,80}?answer is\b)"  # a conclusion ends the doubt
    r"|\banswer(?: is)? ?[:=](?!\s*n\b(?! ?=))"  # nor is the prompt's own "Answer: N"
    # Without a colon, the number must end its sentence.
    rf"|(?:\banswer is|^(?:final )?answer(?: [-\u2013\u2014] )?)(?=\s*{_NUMBER}[ )]*(?:[.!](?!\w)|$))",
    re.MULTILINE,
)
_CHOSEN = re.compile(rf"\s*{_NUMBER}")
_BARE = re.compile(rf"{_NUMBER}[ ).!]*")
# What follows a number can make it a hole or a distance, one of several, or take it back.
_NO_CHOICE = re.compile(
    r"[ (),]*(?:(?:holes?|stars?|to|or)\b|[%\u2192])"
    r"|[ )]*(?:[-\u2013.,;/&+]|and\b)? ?(?:move )?[0-9]+\b(?! to )"
    r"|[ .,-]*(?:no[,.!]|wait\b)"
)


def rules_text(rules: Rules) -> str:
    """The `rules` in force, for a system prompt. Only what holds under them is said."""
    has = f"{require_rules(rules).players} players with {counted(rules.marbles, 'marble')} each"
    teams = f", in {rules.teams} teams" if rules.teams else ""
    sections = (f"{heading}: {sentences}" for heading, sentences in how_to_play(rules).items())
    return "\n".join([f"You are playing Aggravation, a race game for {has}{teams}. {goal(rules)}", "", *sections])


def listed_moves(game: Game, *, shuffle: bool = False) -> list[Move]:
    """The legal moves of `game` as a prompt lists them: number N is entry N - 1.

    That is the order of `legal_moves()`. With `shuffle` it is a random one, which the position fixes.
    """
    if not isinstance(game, Game):
        raise InputError(f"game must be a Game, such as states.game(0) or env.unwrapped.game, not {shown(game)}.")
    moves = game.legal_moves()
    if flag("shuffle", shuffle):
        moves.sort(key=lambda move: hashlib.sha256(game.key() + bytes([move.action])).digest())
    return moves


def prompt(game: Game, *, shuffle: bool = False) -> str:
    """The question for the player to move: the die, the whole position, and the legal moves, numbered from 1.

    Args:
        game: A game with a legal move.
        shuffle: List the moves in a random order, since models favour the first. Give `parse_move` the same.

    Raises:
        IllegalMoveError: The game is over, or its roll cannot be used.
    """
    if not (moves := listed_moves(game, shuffle=shuffle)):
        raise IllegalMoveError(f"There is no move to ask about. {game._what_to_do()}")
    rules, narrator = game.rules, Narrator(game.rules, game.player)
    opening = [f"You are {narrator.colour(game.player)}, and rolled a {game.roll}.", narrator.teams()]
    opening += [narrator.moving_for(game.owner)] if game.owner != game.player else []
    lines = (
        f"{number}. {capitalized(narrator.move(game, move))}: {holes_text(rules, move)}"
        for number, move in enumerate(moves, start=1)
    )
    return "\n".join(
        [" ".join(filter(None, opening)), _position(game, narrator, game.owner), "", "Moves:", *lines, "", _REQUEST]
    )


def final_text(game: Game, you: int) -> str:
    """What a game that is over shows in place of a prompt."""
    narrator = Narrator(game.rules, you)
    return f"The game is over. {narrator.end(game.winners)}\n{_position(game, narrator, you)}"


def _position(game: Game, narrator: Narrator, viewer: int) -> str:
    """Every marble. The track has the viewer's numbers for all players, so that distances can be read off."""
    rules, board = game.rules, Board(game.rules)
    stars = board.stars_in_play

    def on_track(player: int, hole: int) -> int:
        place, start = board.place(player, hole), board.place(viewer, START)
        assert place is not None and start is not None
        return (place - start + START) % board.home

    def marble(player: int, hole: int) -> str:
        if player == viewer or not BASE < hole < board.home:
            return hole_text(rules, hole)
        return f"{'star ' * (hole in stars)}{on_track(player, hole)} ({board.home - hole} from Home)"

    lines = [
        f"The track runs clockwise from hole 0 to {board.home - 1}, where {narrator.colour(viewer)} turns into Home. "
        f"Each Home is {board.home} to {board.center - 1}." + (f" The stars are {joined(stars)}." if stars else ""),
        "",
        "Marbles, in turn order:",
    ]
    for player in np.roll(range(rules.players), -game.player if game.roll else -viewer).tolist():
        marbles = ", ".join(marble(player, hole) for hole in game.marbles[player])
        lines.append(f"{capitalized(narrator.name(player))} (Start {on_track(player, START)}): {marbles}")
    return "\n".join(lines)


def parse_move(game: Game, reply: str, *, shuffle: bool = False) -> Move | None:
    """The move that a reply to `prompt(game)` chooses, or None if `parse_answer` finds none.

    Args:
        game: The game of the prompt.
        reply: What the model wrote.
        shuffle: As it was given to `prompt`.
    """
    moves = listed_moves(game, shuffle=shuffle)
    number = parse_answer(reply, len(moves))
    return None if number is None else moves[number - 1]


def parse_answer(reply: str, moves: int) -> int | None:
    """The number that a reply chooses, from 1 to `moves`. It never guesses: without a clear choice it gives None.

    It reads "Answer: 2" and "The answer is 2." in any letter case, with reasoning before and with Markdown, and also
    LaTeX's boxed number, `<answer>` tags, JSON, and a last line that is only a number. The last answer counts. If that
    is no move's number, or names several, an earlier one does not take its place. Nothing in a `<think>` block counts.

    Args:
        reply: What the model wrote.
        moves: How many moves the prompt listed.

    Raises:
        InputError: `reply` is not text.
    """
    if not isinstance(reply, str):
        raise InputError(f'A reply must be text, such as "Answer: 1", not {shown(reply)}.')
    said = unicodedata.normalize("NFKC", reply).lower().rpartition("</think>")[2].partition("<think>")[0]
    said = _DECORATION.sub(" ", _AS_ANSWER.sub(" answer: ", said.replace("->", "\u2192")))
    lines = [line for line in (" ".join(line.split()) for line in said.splitlines()) if line]
    said = "\n".join(lines)
    answers = [answer for answer in _ANSWER.finditer(said) if not answer["aside"]]
    found = {_number_at(said, answers[-1].end())} if answers else set()
    if lines and (bare := _BARE.fullmatch(lines[-1])) and not _ends_in_a_list(lines, int(bare[1])):
        found.add(int(bare[1]))
    chosen = found.pop() if len(found) == 1 else None
    return chosen if chosen and chosen <= whole_number("moves", moves, 0) else None


def _ends_in_a_list(lines: list[str], number: int) -> bool:
    """Whether the bare `number` on the last line belongs to a ranking, or to a list that was cut off."""
    if len(lines) == 1:
        return False
    follows_an_item = lines[-2].startswith((f"{number - 1}.", f"{number - 1})")) or _BARE.fullmatch(lines[-2])
    return bool(follows_an_item) or lines[-1] in ("1.", "1)")


def _number_at(text: str, start: int) -> int | None:
    chosen = _CHOSEN.match(text, start)
    if not chosen or _NO_CHOICE.match(text, chosen.end()):
        return None
    number = int(chosen[1])
    begins_a_list = re.compile(rf"[.)].*\n{number + 1}[.)]").match(text, chosen.end())
    return None if begins_a_list else number


class TextPlayer(PlayerForAnyRules):
    """A language model as a player, under any rules. It fits wherever a player does.

    It is asked only where there is a choice. For a reply that cannot be read, a random legal move is played. In a
    result, its entry of `settings` then tells how many those were, under "replies" and among its "notes".

    Args:
        ask: A function from a list of prompts to a list with a reply for each. None counts as a reply that cannot be
            read. The prompts do not tell the rules, so give the model `rules_text` too. It is called from one thread.
        shuffle: List the moves in a random order, since models favour the first.
        batch_size: The most prompts in one call.
        name: What results call it; by default the name of `ask`.
    """

    def __init__(
        self,
        ask: Callable[[list[str]], Sequence[str | None]],
        *,
        shuffle: bool = False,
        batch_size: int = 64,
        name: str | None = None,
    ) -> None:
        if not callable(ask):
            raise InputError(f"ask must be a function from a list of prompts to a list of replies, not {shown(ask)}.")
        self.ask, self.shuffle, self.name = ask, flag("shuffle", shuffle), name
        self.batch_size = whole_number("batch_size", batch_size, 1)

    def _loaded(self, rules: Rules, name: str | None = None) -> LoadedTextPlayer:
        return LoadedTextPlayer(self, rules, self.name or name or getattr(self.ask, "__name__", "TextPlayer"))

    def act(self, states: States) -> np.ndarray:
        """int64 [n]: its action in each of `states`, as in `LoadedPlayer.act`."""
        return self._loaded(require_states(states).rules).act(states)

    def choose(self, game: Game) -> Move:
        """Its move in `game`, as in `LoadedPlayer.choose`."""
        return self._loaded(game.rules).choose(game)


class LoadedTextPlayer(LoadedPlayer):
    """What `load_player` makes of a `TextPlayer`.

    Attributes:
        shuffle: Whether its prompts list the moves in a random order.
        batch_size: The most prompts in one call.
        replies: How many replies it has had since it was loaded.
        unreadable: How many of those could not be read.
    """

    deterministic = thread_safe = False
    replies = unreadable = 0

    def __init__(self, player: TextPlayer, rules: Rules, name: str) -> None:
        super().__init__(str(name), rules)
        self._ask, self.shuffle, self.batch_size = player.ask, player.shuffle, player.batch_size

    @property
    def settings(self) -> dict[str, Any]:
        """As for any loaded player, and its `shuffle`."""
        return super().settings | {"shuffle": self.shuffle}

    def _act(self, states: States) -> np.ndarray:
        actions = ScriptedPlayer("random", self.rules)._act(states)  # for forced moves and unreadable replies
        choices = np.flatnonzero(states.action_masks().sum(axis=1) > 1).tolist()
        for start in range(0, len(choices), self.batch_size):
            stop_if_unwanted()
            rows = choices[start : start + self.batch_size]
            games = [Game._from_record(self.rules, states._games[row]) for row in rows]
            for row, game, reply in zip(rows, games, self._replies_to(games), strict=True):
                self.replies += 1
                if move := parse_move(game, reply or "", shuffle=self.shuffle):
                    actions[row] = move.action
                else:
                    self.unreadable += 1
        return actions

    def _replies_to(self, games: list[Game]) -> Sequence[str | None]:
        prompts, asked = [prompt(game, shuffle=self.shuffle) for game in games], counted(len(games), "prompt")
        # Unlike other players, it is not asked again to find the position at fault: each call may cost money.
        with blamed(lambda error: PlayerError(f"{self.name} {raised(error)} when it was given a list of {asked}.")):
            replies = self._ask(prompts)
        replies = replies.tolist() if isinstance(replies, np.ndarray) else replies
        is_whole = isinstance(replies, list | tuple) and len(replies) == len(games)
        if not is_whole or not all(isinstance(reply, str | None) for reply in replies):
            raise PlayerError(
                f"{self.name} must return a list of one string for each of its {asked}, not {shown(replies)}."
            )
        return replies
