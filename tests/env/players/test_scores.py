"""The numbers behind a player's moves."""

import numpy as np
import pytest

from aggravation_env import PASS, Game, InputError, PolicyPlayer, Rules, States, load_player
from support import DATA, FirstMove, many_decisions

TWO = Rules(players=2)
WEIGHTS = np.arange(1.0, 21.0)


def logits(observations):
    return np.tile(np.log(WEIGHTS), (len(observations), 1))


def probabilities(observations):
    return np.tile(WEIGHTS / WEIGHTS.sum(), (len(observations), 1))


class QValues(FirstMove):
    def action_values(self, states):
        return np.tile(-WEIGHTS, (len(states), 1))


@pytest.fixture
def states():
    """The last has no legal move."""
    passing = Game.from_position(TWO, [[0] * 4] * 2, player=0, roll=3)
    return States.concatenate([many_decisions(TWO)[::64], States.of(passing)])


@pytest.mark.parametrize("sample", [False, True])
@pytest.mark.parametrize("function", [logits, probabilities])
def test_a_function_has_its_own_outputs_as_scores(states, function, sample):
    player, legal = load_player(function, TWO, sample=sample), states.action_masks() == 1
    weights = legal * WEIGHTS
    assert player.action_probabilities(states) == pytest.approx(weights / np.maximum(weights.sum(1, keepdims=True), 1))
    assert np.array_equal(player.action_scores(states), np.where(legal, function(legal), np.nan), equal_nan=True)
    assert player.sample == sample


@pytest.mark.parametrize("player", [DATA / "formats" / "run-1", PolicyPlayer(logits, TWO), "champion", QValues()])
def test_every_legal_action_has_a_score(states, player):
    player = load_player(player, TWO)
    scores = player.action_scores(states)
    assert np.array_equal(np.isnan(scores), states.action_masks() == 0)
    *actions, last = player.act(states)
    assert np.array_equal(scores[range(len(actions)), actions], np.nanmax(scores[:-1], axis=1))
    assert last == PASS


def test_a_checkpoint_samples_as_its_probabilities_say(states):
    player = load_player(DATA / "formats" / "run-1", sample=True, seed=0)
    counts = np.bincount(player.act(states[np.zeros(20_000, int)]), minlength=20)
    assert counts / 20_000 == pytest.approx(player.action_probabilities(states)[0], abs=0.015)


@pytest.mark.parametrize("player", ["expert", FirstMove(), lambda observations, masks: masks.argmax(axis=1)])
def test_a_player_that_only_chooses_has_neither(states, player):
    with pytest.raises(InputError, match="no scores"):
        load_player(player, TWO).action_scores(states)
    with pytest.raises(InputError, match="no probabilities"):
        load_player(player, TWO).action_probabilities(states)


def test_the_die_must_be_cast(states):
    with pytest.raises(InputError, match="roll"):
        load_player(logits, TWO).action_scores(states.before_roll())
