"""The observation "marbles" and the pooled network, each against a plain statement of it."""

import itertools
import pickle

import numpy as np
import pytest

from aggravation_env import Game, InputError, PooledNetwork, Rules, States, observation_layout, observe
from naive_rules import NaiveRules
from support import random_game, sampled_states

TWO = Rules(players=2)
UNLIKE = [
    TWO,
    Rules(players=3, arms=4, marbles=1, shortcuts=False),
    Rules(players=5, marbles=3, safe_stars=True),
    Rules(players=6, teams=2, star_exit="home"),
]


def named_rows(rules, observation, part):
    layout = observation_layout(rules, "marbles")[part]
    return np.apply_along_axis(lambda row: dict(zip(layout.features, row, strict=True)), -1, layout.of(observation))


def counted(row, *beginnings):
    """The places of a row, once for each marble."""
    return sorted(name for name, count in row.items() if name.startswith(beginnings) for _ in range(int(count)))


def on_six_arms(rules, hole):
    return hole + 14 * (6 - rules.arms) * (hole >= 7 * rules.arms)


@pytest.mark.parametrize("rules", UNLIKE, ids=repr)
def test_rows_tell_where_the_marbles_are_and_which_dice_they_can_use(rules):
    naive = NaiveRules(rules)
    for game in itertools.islice(random_game(rules, 0), 5, 600, 23):
        found, marbles = observe(game, "marbles"), game.marbles
        players, rows = named_rows(rules, found, "players"), named_rows(rules, found, "marbles")
        order = [(game.player + index) % rules.players for index in range(rules.players)]
        in_play = {player: [hole for hole in marbles[player] if hole and not naive.at_home(hole)] for player in order}
        for index, player in enumerate(order):
            others = [
                (other, hole)
                for other in order
                for theirs, hole in itertools.product(in_play[other], range(naive.center + 1))
                if other != player and naive.same_place(player, hole, other, theirs)
            ]
            places = [f"own_on_{on_six_arms(rules, hole)}" for hole in marbles[player]] + [
                f"{'partner' if other in naive.team(player) else 'rival'}_on_{on_six_arms(rules, hole)}"
                for other, hole in others
            ]
            assert counted(players[index], "own_on", "rival_on", "partner_on") == sorted(places)
            assert counted(players[index], "wait_") == [f"wait_{index}"]
            movers = {
                die: {
                    source
                    for source in marbles[player]
                    if any(not set(path) & set(marbles[player]) for _, path in naive.walks(source, die))
                }
                for die in range(1, 7)
            }
            assert [players[index][f"cannot_use_{die}"] for die in movers] == [not movers[die] for die in movers]
            for row, hole in itertools.zip_longest(rows[index], in_play[player]):
                if hole is None:
                    assert not any(row.values())
                    continue
                assert counted(row, "hole_", "in_play") == [f"hole_{on_six_arms(rules, hole)}", "in_play"]
                assert [row[f"must_use_{die}"] for die in movers] == [movers[die] == {hole} for die in movers]
                near = [
                    f"{'earlier' if order.index(other) < index else 'later'}_at_{ahead:+}"
                    for other, ahead in itertools.product(order, range(-13, 14))
                    for at in in_play[other]
                    if other not in naive.team(player)
                    and naive.center not in (hole, at)
                    and (hole + ahead - at + 14 * (naive.seats[player] - naive.seats[other])) % naive.track == 0
                ]
                assert counted(row, "earlier_at", "later_at") == sorted(near)


def test_risks_and_threats():
    def marble(rival, player):
        game = Game.from_position(TWO, [[0, 0, 0, 40], [56, 57, 58, rival]], player, 1)
        return named_rows(TWO, observe(game, "marbles"), "marbles")[player, 0]

    # The rival's hole 9 is our 37: it hits with a 3, also after a 6. From its 15, three ahead, it can only be hit.
    chased, chasing, later = marble(9, player=1), marble(15, player=1), marble(9, player=0)
    assert (chased["danger_before_turn"], chased["danger_after_turn"]) == pytest.approx((3 * 7 / 36, 0))
    assert (later["danger_before_turn"], later["danger_after_turn"]) == pytest.approx((0, 3 * 7 / 36))
    assert (chased["risk_here"], chasing["risk_here"]) == pytest.approx((4 * 7 / 36, 0))
    assert chased["risk_turn_1"] > later["risk_turn_1"] > chasing["risk_turn_1"]
    assert chasing["threat_here"] > chased["threat_here"] == 0


def random_layers(hidden):
    layout, generator = observation_layout(TWO, "marbles"), np.random.default_rng(0)
    inputs = [layout["marbles"].shape[-1], layout["players"].shape[-1] + hidden[0], hidden[1]]
    inputs += [4 * width for width in hidden[2:-1]] + [hidden[-1]]
    return [
        (generator.normal(0, 1.5 / size**0.5, (width, size)), generator.normal(0, 0.3, width))
        for size, width in zip(inputs, [*hidden, 1], strict=True)
    ]


def plain_chances(layers, rules, observation, to_roll):
    def layer(index, *inputs):
        sums = layers[index][0] @ np.concatenate(inputs) + layers[index][1]
        return sums if index == len(layers) - 1 else np.maximum(sums, 0.1 * sums)

    layout, count = observation_layout(rules, "marbles"), rules.players
    units = [
        layer(2, layer(1, player, sum((layer(0, row) for row in marbles if row.any()), 0 * layers[0][1])))
        for player, marbles in zip(layout["players"].of(observation), layout["marbles"].of(observation), strict=True)
    ]
    for index in range(3, len(layers) - 1):
        units = [layer(index, units[i], np.mean(units, 0), units[(i + 1) % count], units[i - 1]) for i in range(count)]
    logits = np.zeros(rules.sides)
    for index in range(count):
        logits[(to_roll + index) % rules.sides] += layer(len(layers) - 1, units[index])[0]
    return np.exp(logits) / np.exp(logits).sum()


@pytest.mark.parametrize("hidden", [[64, 128, 32, 32], [1, 1, 1, 1], [70, 33, 17, 130, 5], [130, 7, 90, 48]], ids=str)
@pytest.mark.parametrize("rules", UNLIKE, ids=repr)
def test_the_compiled_network_is_the_one_that_is_described(rules, hidden):
    layers, states = random_layers(hidden), sampled_states(rules, 29).before_roll()
    opening = States.from_arrays(rules, np.zeros((1, rules.players, rules.marbles), int), [1])
    states, player = States.concatenate([states[:3], opening, states[3:]]), PooledNetwork(layers, rules)
    found = player.values(states)
    wanted = [plain_chances(layers, rules, *one) for one in zip(states.observe("marbles"), states.player, strict=True)]
    assert found == pytest.approx(np.array(wanted), abs=2e-5)
    assert np.array_equal(found, [player.values(states[row : row + 1])[0] for row in range(len(states))])
    assert np.array_equal(found, pickle.loads(pickle.dumps(player)).values(states))


def test_layers_that_make_no_pooled_network_are_refused():
    layers = random_layers([4, 5, 6, 7])
    for wrong, message in [
        (layers[:4], "needs 5 to 32 layers"),
        ([*layers[:3], layers[2], layers[4]], r"\(6, 24\), \(1, 6\)\] are needed"),
        ([*layers[:4], (np.ones((2, 7)), np.ones(2))], r"\(1, 7\)\] are needed"),
        ([*layers[:4], (np.full((1, 7), np.nan), np.ones(1))], "not finite"),
        ("layers", "pairs of arrays"),
    ]:
        with pytest.raises(InputError, match=message):
            PooledNetwork(wrong, TWO)
