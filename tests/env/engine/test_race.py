"""The luck of `race` comes from a kernel that makes no move. Here it is worked out by making them."""

import numpy as np
import pytest

from aggravation_agents import evaluate
from aggravation_env import Rules, ValuePlayer, make_player, observation_layout
from support import many_decisions


def rolls_left(states):
    """[position, player], up to a scale and a shift."""
    part = observation_layout(states.rules, "values")["players"]
    return part.of(states.observe("values", player=0))[:, :, part.features.index("rolls_left")].astype(float)


def naive_luck(states, side):
    """NaN where a hit would help its victim, by clearing its way. The kernel counts that as no hit."""
    rules, rolled = states.rules, states.with_every_roll()
    parent, _, children = rolled.successors()
    added = rolls_left(children) - rolls_left(rolled)[parent]
    own = added[np.arange(len(parent)), rolled.player[parent]]
    gain = -own + (added.sum(axis=1) - own) / (rules.sides - 1)
    best = np.lexsort((gain, parent))[np.cumsum(np.bincount(parent)) - 1]
    values = make_player("race", rules).values(children[best])[:, side].reshape(-1, 6)
    values[parent[added.sum(axis=1) - own < -1e-5] // 6] = np.nan
    return values[np.arange(len(states)), states.roll - 1] - values.mean(axis=1)


@pytest.mark.parametrize(
    "rules", [Rules(), Rules(players=2, marbles=2), Rules(players=5, marbles=3, unused_six_rolls_again=False)], ids=repr
)
def test_each_die_is_used_for_the_move_that_gains_most_rolls(rules):
    states = many_decisions(rules)
    for side in (0, 1, 0):  # the last time, every marble set is known already
        errors = np.abs(make_player("race", rules).luck(states, side) - naive_luck(states, side))
        assert np.isnan(errors).mean() < 0.03
        assert np.nanmax(errors) < 1e-5


@pytest.mark.parametrize("rules", [Rules(safe_stars=True, marbles=2), Rules(players=6, teams=3, marbles=2)], ids=repr)
def test_luck_has_mean_zero_where_the_moves_are_only_guessed(rules):
    luck = make_player("race", rules).luck(many_decisions(rules).with_every_roll(), 1).reshape(-1, 6)
    assert np.abs(luck.sum(axis=1)).max() < 1e-9 < luck.std()


@pytest.mark.parametrize("name", ["race", "champion"])
@pytest.mark.parametrize("rules", [Rules(), Rules(players=6, teams=3, marbles=2)], ids=repr)
def test_the_luck_of_all_sides_is_that_of_each(name, rules):
    player, states = make_player(name, rules), many_decisions(rules)[::8]
    assert np.array_equal(player.luck(states).T, [player.luck(states, side) for side in range(rules.sides)])


def test_those_moves_explain_more_than_the_moves_of_the_highest_value():
    by_values = ValuePlayer(make_player("race").values, Rules(), thread_safe=True)
    quick, general = (evaluate("careful", "expert", games=4000, luck=luck) for luck in ("race", by_values))
    assert quick.plain_games_per_game > 1.02 * general.plain_games_per_game
