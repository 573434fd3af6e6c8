"""A person's games against opponents, for the terminal and the browser alike."""

from __future__ import annotations

import copy
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from aggravation_env import Game, LoadedPlayer, Move, Record, Rules, Turn, ValuePlayer, fill_seats
from aggravation_env.common.checks import whole_number


class HumanGame:
    """The game always waits for the person, or is over. Its record is saved after every move."""

    def __init__(
        self,
        rules: Rules,
        opponents: Sequence[LoadedPlayer],
        seat: int,
        seed: int | None,
        judge: ValuePlayer,
        folder: Path,
    ) -> None:
        self.rules, self.judge, self.seat = rules, judge, whole_number("seat", seat, 0, rules.players - 1)
        seated = fill_seats(opponents[0] if len(opponents) == 1 else opponents, rules)
        self._others = {(seat + offset) % rules.players: player for offset, player in enumerate(seated, start=1)}
        self.names = [self._others[player].name if player != seat else "you" for player in range(rules.players)]
        self._seed, self._folder = seed, folder
        self.new_game()

    def new_game(self) -> None:
        path = self._folder / f"game-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}.txt"
        self._go_on(Game(self.rules, self._seed), [], path)
        self._seed = None if self._seed is None else self._seed + 1

    def play(self, move: Move) -> None:
        """If the move is illegal, an opponent fails or the record cannot be saved, nothing changes."""
        game = copy.deepcopy(self.game)
        turn = Turn(game.player, game.roll, move)
        game.play(move)
        self._go_on(game, [*self.record.turns, turn], self.path)

    def _go_on(self, game: Game, turns: list[Turn], path: Path) -> None:
        while not game.winners and not (game.player == self.seat and game.legal_moves()):
            move = self._others[game.player].choose(game) if game.legal_moves() else None
            turns.append(Turn(game.player, game.roll, move))
            game.play(move) if move else game.pass_roll()
        record = Record(self.rules, self.names, turns)
        record.save(path, overwrite=True)
        self.game, self.record, self.path = game, record, path
        self.token = secrets.token_hex(8)  # names this state, so that a request made for an earlier one is known

    def hint(self) -> dict[Move, float]:
        """The legal moves and the judge's chance of winning after each, best first."""
        return dict(sorted(self.judge.move_values(self.game).items(), key=lambda entry: (-entry[1], -entry[0].action)))
