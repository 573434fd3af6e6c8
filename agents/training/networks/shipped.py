"""The shipped networks: "mlp", "move-scorer", "track" and "pooled"."""

from __future__ import annotations

import collections
import contextlib
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from aggravation_env import Board, InputError, Network, Rules, observation_layout, observation_size
from aggravation_env.formats.checkpoint import (
    LAYERS,
    LEAK,
    SHARED,
    VALUE,
    Checkpoint,
    count_layers,
    is_of_option,
    layer_tensors,
    part_name,
    parts_for,
    pooled_inputs,
)
from aggravation_env.formats.tensor_file import Tensors

_NEVER = -1e4  # the logit of an illegal action
# The track network's stored weights fit only these.
_BEHIND, _AHEAD = 7, 6  # how many holes it sees on each side
_WINDOW = _BEHIND + 1 + _AHEAD
_CHANNELS = 3  # for each hole: the mover's marble; another's, negative for a partner; and how far that one has come
# In a pooled network, an option's part is scaled down, so that it learns more slowly under any optimizer. At the full
# rate it fits the common tables, and drifts in the weights that only rare ones use until they play worse than random.
_OPTION_SCALE = 1 / 8


def mlp(widths: Sequence[int]) -> nn.Sequential:
    """Linear layers with ReLU between them. They are numbered as checkpoints number them."""
    layers = collections.OrderedDict[str, nn.Module]()
    for index, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        if index:
            layers[f"relu_{index}"] = nn.ReLU(inplace=True)
        layers[str(index)] = last = nn.Linear(inputs, outputs)
    with torch.no_grad():
        last.weight.mul_(0.1)  # so that an untrained policy is nearly uniform
    return nn.Sequential(layers)


def as_network(module: nn.Module) -> Network | None:
    """The game's compiled network, if `module` is a `Sequential` of linear layers and ReLU that fits in one."""
    if type(module) is not nn.Sequential:
        return None
    count, state = len(module) // 2 + 1, module.state_dict()
    alternating = [type(layer) for layer in module] == ([nn.Linear, nn.ReLU] * count)[:-1]
    if not alternating or [name.rpartition(".")[2] for name in state] != ["weight", "bias"] * count:
        return None
    tensors = list(state.values())
    with contextlib.suppress(InputError):
        return Network(list(zip(tensors[::2], tensors[1::2], strict=True)))
    return None


class ActorCritic(nn.Module):
    """One MLP for the logits and another for the value."""

    def __init__(self, size: int, actions: int, hidden: Sequence[int], value_hidden: Sequence[int]) -> None:
        super().__init__()
        self.policy, self.critic = mlp([size, *hidden, actions]), mlp([size, *value_hidden, 1])

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        flat = observations.flatten(1)
        return self.policy(flat), self.critic(flat)[:, 0]


class MoveScorer(nn.Module):
    """One small network scores each legal move from its features in the "moves" observation.

    The critic sees the position, and the features of the legal moves averaged by their probabilities.
    """

    def __init__(self, rules: Rules, hidden: Sequence[int], value_hidden: Sequence[int]) -> None:
        super().__init__()
        self._layout = observation_layout(rules, "moves")
        self._position = self._layout["moves"].slice.start
        self._actions, self._features = self._layout["moves"].shape
        self.policy = mlp([self._features + math.prod(self._layout["standings"].shape), *hidden, 1])
        self.critic = mlp([self._position + self._features, *value_hidden, 1])

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        count, moves = len(observations), self._layout["moves"].of(observations)
        rows, actions = torch.where(moves[:, :, 0] != 0)  # a move's first feature says that it is legal
        inputs = torch.cat([moves[rows, actions], observations[:, self._layout["standings"].slice][rows]], dim=1)
        scores, places = self.policy(inputs)[:, 0], actions * count + rows
        # Actions first, which is the quick way round for a softmax.
        logits = scores.new_full((self._actions * count,), _NEVER).index_copy_(0, places, scores).view(-1, count)
        with torch.no_grad():
            chances = logits.softmax(0).view(-1).index_select(0, places)
            expected = inputs.new_zeros(count, self._features)
            expected.index_add_(0, rows, inputs[:, : self._features] * chances[:, None])
            seen = torch.cat([observations[:, : self._position], expected], dim=1)
        return logits.T, self.critic(seen)[:, 0]


class TrackNetwork(nn.Module):
    """One small network scores each move from the holes around its source and its target in the raw "board".

    It knows where a roll leads and how the players number the same hole, and is told nothing about what is good.
    """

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


def _leaky(sums: Tensor) -> Tensor:
    return nn.functional.leaky_relu(sums, LEAK, inplace=True)


def _parts_of(rule_sets: Iterable[Rules]) -> tuple[list[str], list[str]]:
    """The parts that apply to all these rules, which one shared part stands for, and those that apply to some."""
    needed = [set(parts_for(rules)) for rules in rule_sets]
    always = set.intersection(*needed)
    return sorted(always), sorted(set.union(*needed) - always)


def regrouped(tensors: Tensors, rule_sets: Iterable[Rules]) -> Tensors:
    """A pooled network's weights, split anew into the parts that `rule_sets` need. Each set's sum stays the same."""
    always, sometimes = _parts_of(rule_sets)
    found = {}
    for layer in range(count_layers(tensors)):
        nothing = np.zeros_like(tensors[part_name(SHARED, layer)])
        parts = {part: tensors.get(part_name(part, layer), nothing) for part in [*always, *sometimes]}
        found[part_name(SHARED, layer)] = sum((parts[part] for part in always), nothing)
        found |= {part_name(part, layer): parts[part] for part in sometimes}
    return found


def as_log_odds(start: Checkpoint, tensors: Tensors, fresh: Tensors, rules: Rules) -> Tensors:
    """A self-play network's `tensors`, changed so that each output is near its side's log odds, as a reply needs it.

    Self-play fixes only the differences between the outputs, so their mean is taken off. With two sides that is exact.
    A pooled network takes one more layer for it from the `fresh` weights, in which a unit for each sign has the result.
    """
    scale, shift = rules.sides / (rules.sides - 1), -math.log(rules.sides - 1)
    if start.network["form"] == LAYERS:
        *hidden, (weight, bias) = start.layers()
        return layer_tensors(
            VALUE, [*hidden, (scale * (weight - weight.mean(0)), scale * (bias - bias.mean()) + shift)]
        )
    count = count_layers(tensors)
    last, added = part_name(SHARED, count - 1), part_name(SHARED, count)
    own = tensors[last][0, :-1]
    if count_layers(fresh) != count + 1 or len(fresh[last]) < 2 or fresh[last].shape[1] != 4 * len(own) + 1:
        raise InputError("a reply needs one more context layer than a pooled network from self-play, such as 32 wide")
    context, output = fresh[last].copy(), np.zeros_like(fresh[added])
    context[:2] = np.outer([1, -1], np.concatenate([own, -own, np.zeros(2 * len(own) + 1)]))
    output[0, :2], output[0, -1] = np.array([1, -1]) * scale / (1 + LEAK), shift * rules.sides / rules.players
    return tensors | {last: context, added: output}


class Pooled(nn.Module):
    """The game's `PooledNetwork`, for training.

    Each layer is one matrix with the biases as its last column, summed over the parts that apply to the rules.
    Only the shared part begins at random. The others learn how some rules differ from the rest.
    """

    def __init__(self, rules: Rules, hidden: Sequence[int], rule_sets: Sequence[Rules]) -> None:
        super().__init__()
        self._only_rules, layout = rules if len(rule_sets) == 1 else None, observation_layout(rules, "marbles")
        inputs = pooled_inputs(layout["marbles"].shape[-1], layout["players"].shape[-1], hidden)
        linears = map(nn.Linear, inputs, [*hidden, 1])
        first = [torch.column_stack([linear.weight, linear.bias]).detach() for linear in linears]
        self.parts = nn.ModuleDict({SHARED: nn.ParameterList(first)})
        for part in _parts_of(rule_sets)[1]:
            self.parts[part] = nn.ParameterList(map(torch.zeros_like, first))

    def scales(self) -> dict[str, float]:
        """The parameters that are scaled, by name. A checkpoint holds the products, which play only adds up."""
        return {
            part_name(part, layer): _OPTION_SCALE
            for part in filter(is_of_option, self.parts)
            for layer, _ in enumerate(self.parts[part].parameters())
        }

    def _layers(self, rules: Rules) -> list[tuple[Tensor, Tensor]]:
        summed: list[Tensor] = list(self.parts[SHARED].parameters())
        for part in parts_for(rules):
            if part != SHARED and part in self.parts:
                scale = _OPTION_SCALE if is_of_option(part) else 1.0
                pairs = zip(summed, self.parts[part].parameters(), strict=True)
                summed = [layer.add(more, alpha=scale) for layer, more in pairs]
        return [(layer[:, :-1], layer[:, -1]) for layer in summed]

    def forward(self, observations: Tensor, rules: Rules | None = None) -> Tensor:
        rules, linear = rules or self._only_rules, nn.functional.linear
        if rules is None or observations.shape[1:] != (observation_size(rules, "marbles"),):
            raise InputError('Call this network as network(observations, rules), with "marbles" of those same rules.')
        marble, player, summary, *contexts, last = self._layers(rules)
        layout = observation_layout(rules, "marbles")
        marbles, players = layout["marbles"].of(observations), layout["players"].of(observations).flatten(0, 1)
        games, owners, numbers = marbles[..., layout["marbles"].features.index("in_play")].nonzero(as_tuple=True)
        units = _leaky(linear(marbles[games, owners, numbers], *marble))
        units = units.new_zeros(players.shape[0], units.shape[1]).index_add(0, games * rules.players + owners, units)
        own, of_marbles = player[0].split([players.shape[1], units.shape[1]], dim=1)
        units = _leaky(linear(players, own, player[1]).addmm_(units, of_marbles.T))
        units = _leaky(linear(units, *summary)).view(-1, rules.players, len(summary[1]))
        for context in contexts:
            seen = units, units.mean(1, keepdim=True).expand_as(units), units.roll(-1, 1), units.roll(1, 1)
            units = _leaky(linear(torch.cat(seen, 2), *context))
        return linear(units, *last).view(-1, rules.players // rules.sides, rules.sides).sum(1)
