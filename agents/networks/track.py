"""The track network: it shares its weights along the track, and learns from the raw "board".

It knows the board's geometry: where a roll leads, and how the players number the same hole. It is told nothing about
what is good. One small network scores each move from the holes around its source and around its target.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from aggravation_env import Board, Rules, observation_layout, observation_size

from .mlp import mlp

# Stored weights fit only these.
_BEHIND, _AHEAD = 7, 6  # how many holes it sees on each side
_WINDOW = _BEHIND + 1 + _AHEAD
_CHANNELS = 3  # for each hole: the mover's marble; another's, negative for a partner; and how far that one has come


class TrackNetwork(nn.Module):
    targets: Tensor
    columns: Tensor
    factors: Tensor

    def __init__(self, rules: Rules, hidden: Sequence[int], value_hidden: Sequence[int]) -> None:
        super().__init__()
        self._rules, self._layout = rules, observation_layout(rules, "board")
        size, holes = observation_size(rules, "board"), len(Board(rules).holes)
        tables = _targets(rules), *_other_marbles(rules, self._layout["seat_spacing"].shape[0])
        for name, table in zip(("targets", "columns", "factors"), tables, strict=True):
            self.register_buffer(name, torch.from_numpy(table), persistent=False)
        self.windows = nn.Linear(2 * _CHANNELS * _WINDOW, hidden[0])
        self.source, self.target = (nn.Parameter(0.1 * torch.randn(holes, hidden[0])) for _ in range(2))
        self.position = nn.Linear(size, hidden[0], bias=False)
        self.policy, self.critic = mlp([*hidden, 1]), mlp([size, *value_hidden, 1])

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        rows, actions, sources, targets = self._moves(observations)
        windows = self._track(observations).unfold(2, _WINDOW, 1).transpose(1, 2)  # [row, hole, channel, place]
        summed = self.windows(windows[rows[:, None], torch.stack([sources, targets], dim=1)].flatten(1))
        summed += self.source.index_select(0, sources)
        summed += self.target.index_select(0, targets)
        summed += self.position(observations).index_select(0, rows)
        scores, count = self.policy(summed.relu_())[:, 0], len(observations)
        logits = scores.new_zeros(self._rules.num_actions * count).index_copy_(0, actions * count + rows, scores)
        return logits.view(-1, count).T, self.critic(observations)[:, 0]

    def _moves(self, observations: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Every move that the roll would allow on an empty board: its row, action, source and target."""
        own, marbles = self._layout["board"].of(observations)[:, 0], self._rules.marbles
        up_to_hole = own.cumsum(1) + own[:, :1] * (marbles - 1)  # Base holds a share of the marbles
        slots = torch.arange(marbles, device=own.device)
        holes = (up_to_hole[:, None] < slots[:, None] + 0.5).sum(2)  # ONNX has no searchsorted
        roll = self._layout["roll"].of(observations).argmax(1, keepdim=True)
        waits_in_base = (holes == 0) & (slots > 0)  # only the first marble there has a move
        places = (roll * own.shape[1] + holes).masked_fill_(waits_in_base, len(self.targets) - 1)
        targets = self.targets.index_select(0, places.view(-1)).view(len(own), -1)
        rows, actions = targets.nonzero(as_tuple=True)
        return rows, actions, holes[rows, actions // self.targets.shape[1]], targets[rows, actions].long()

    def _track(self, observations: Tensor) -> Tensor:
        """[row, channel, place] along the mover's holes, with room for a window before the first and after the last."""
        track = observations.new_zeros(len(observations), _CHANNELS, self.columns.shape[2])
        track[:, 0, _BEHIND:-_AHEAD] = self._layout["board"].of(observations)[:, 0]
        spacing = self._layout["seat_spacing"].of(observations).argmax(1) if len(self.columns) > 1 else slice(None)
        for columns, factors in zip(self.columns[spacing].unbind(1), self.factors[spacing].unbind(1), strict=True):
            track[:, 1:].addcmul_(observations.gather(1, columns.expand(len(observations), -1))[:, None], factors)
        return track


def _targets(rules: Rules) -> np.ndarray:
    """[roll and hole, route]: where a move ends, or 0. The last row has no move."""
    board = Board(rules)
    targets = np.zeros((6 * len(board.holes) + 1, rules.arms + 1), np.uint8)
    for roll in range(6):
        for hole in board.holes:
            for route, path in board.paths(hole, roll + 1):
                targets[roll * len(board.holes) + hole, route] = path[-1]
    return targets


def _other_marbles(rules: Rules, spacings: int) -> tuple[np.ndarray, np.ndarray]:
    """By seat spacing and other player: each place's column in the observation, and its two channels' factors."""
    board = Board(rules)
    columns = np.zeros((spacings, rules.players - 1, _BEHIND + len(board.holes) + _AHEAD), np.int64)
    factors = np.zeros((*columns.shape[:2], 2, columns.shape[2]), np.float32)
    for mover in range(spacings):
        start = board.place(mover, 1) or 0
        # The track is a ring, so the places before the mover's Start are those before its Home.
        places = {hole: (start + hole - 1) % board.home for hole in range(-_BEHIND, board.home)}
        places[board.center] = board.center
        for offset in range(1, rules.players):
            theirs = {board.place((mover + offset) % rules.players, hole): hole for hole in board.holes}
            sign = 1 if offset % rules.sides else -1
            for hole, place in places.items():
                if place in theirs:
                    columns[mover, offset - 1, _BEHIND + hole] = offset * len(board.holes) + theirs[place]
                    factors[mover, offset - 1, :, _BEHIND + hole] = sign, sign * theirs[place] / board.home
    return columns, factors
