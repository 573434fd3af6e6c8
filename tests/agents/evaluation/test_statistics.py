import functools
import itertools
import math

import numpy as np
import pytest
from scipy import stats

from aggravation_agents.evaluation.comparison import verdict_of
from aggravation_agents.evaluation.cross_play import summary
from aggravation_agents.evaluation.results import rate_of
from aggravation_agents.evaluation.scoring import Match, lineup_of, play_chunk
from aggravation_agents.evaluation.statistics import (
    LuckSums,
    Sums,
    add_adjusted,
    adjusted_interval,
    chance_of_beating,
    interval_over_seeds,
    mean_interval,
    rate_interval,
    sequential_interval,
    weighted_sum,
)
from aggravation_agents.evaluation.tournament import Ratings
from aggravation_env import Rules, make_player

REPEATS = 2000


def sums_of(totals, size):
    sums = Sums()
    sums.add(totals, np.full(len(totals), size))
    return sums


def coverage(interval, samples, size, truth):
    return np.mean([low <= truth <= high for low, high in (interval(sums_of(sample, size)) for sample in samples)])


@pytest.mark.parametrize("deals", [25, 250])
@pytest.mark.parametrize("truth", [0.0005, 0.002, 0.01, 0.03, 0.25, 0.5, 0.8, 0.97, 0.99, 0.999])
def test_intervals_cover_the_truth(truth, deals):
    wins = np.random.default_rng(deals).binomial(4, truth, (REPEATS, deals))
    covered = coverage(rate_interval, wins, 4, truth)
    assert covered >= 0.93
    assert covered <= 0.97 or not 0.2 < truth < 0.9


@pytest.mark.parametrize("differing", [0.002, 0.01, 0.02, 0.05])
def test_intervals_cover_players_that_rarely_differ(differing):
    wins = 1 + (np.random.default_rng(0).random((REPEATS, 200)) < differing)
    assert coverage(rate_interval, wins, 2, (1 + differing) / 2) >= 0.93


def adjusted_results(won, luck, size):
    """For each repeat: the adjusted rate, its interval, and the raw interval."""
    rows = []
    for scores, lucks in zip(won, luck, strict=True):
        wins, sums = sums_of(scores, size), LuckSums()
        sums.add(scores, np.full(len(scores), size), lucks)
        rows.append([sums.adjusted().mean, *adjusted_interval(wins, sums.adjusted()), *rate_interval(wins)])
    return np.transpose(rows)


@pytest.mark.parametrize(("opponent", "deals"), [("furthest", 100), ("furthest", 15), ("random", 100)])
def test_intervals_cover_the_truth_of_real_games(opponent, deals):
    rules = Rules(players=2, marbles=2)
    match = Match(lineup_of(make_player("expert", rules), opponent, rules), 0, make_player("race", rules))
    chunk = play_chunk(match, range(REPEATS * 2 * deals))
    raw, luck = (chunk.by_deal(scores)[0].reshape(REPEATS, -1) for scores in (chunk.won, chunk.luck))
    truth = (raw - luck).mean() / 2  # far more precise than any one repeat
    rates, low, high, raw_low, raw_high = adjusted_results(raw, luck, 2)
    for covered in (coverage(rate_interval, raw, 2, truth), np.mean((low <= truth) & (truth <= high))):
        assert covered >= 0.93
        assert covered <= 0.97 or deals < 100
    assert (high - low <= raw_high - raw_low + 1e-12).all()
    assert rates.std() < 0.8 * raw.mean(axis=1).std() / 2


@functools.cache
def real_deals(player, opponent, players):
    """Each side's wins and luck in 6,000 deals, [side, deal]."""
    rules = Rules(players=players)
    match = Match(lineup_of(make_player(player, rules), opponent, rules), 0, make_player("race", rules), False, True)
    chunk = play_chunk(match, range(6000 * players))
    won = np.array([chunk.by_deal(chunk.winner == side)[0] for side in range(players)])
    luck = np.array([chunk.by_deal(of_side)[0] for of_side in chunk.lucks.T])
    return won, luck - luck.mean(axis=1, keepdims=True)  # so that the truth is the mean of these wins


@pytest.mark.xdist_group("real deals")
@pytest.mark.parametrize("deals", [3, 5, 12, 25, 60])
@pytest.mark.parametrize(
    ("match", "side"),
    [
        (("furthest", "expert", 4), 0),
        (("random", "expert", 4), 0),
        (("random", "expert", 4), 2),
        (("expert", "random", 2), 0),
    ],
    ids=str,
)
def test_the_intervals_of_small_and_lopsided_matches_hold(match, side, deals):
    (won, luck), size = (figures[side] for figures in real_deals(*match)), match[-1]
    drawn = np.random.default_rng(deals).integers(len(won), size=(1000, deals))
    _, low, high, raw_low, raw_high = adjusted_results(won[drawn], luck[drawn], size)
    assert np.mean((low <= won.mean() / size) & (won.mean() / size <= high)) >= 0.94
    assert (high - low <= raw_high - raw_low + 1e-12).all()


@pytest.mark.parametrize("deals", [6, 40])
def test_weighing_luck_adds_no_bias(deals):
    """Skewed luck, with which a weight that was fitted on the same deals would be far off."""
    generator = np.random.default_rng(0)
    luck = generator.exponential(size=(4000, deals)) - 1
    rates = adjusted_results((luck > 1).astype(float), luck, 1)[0]
    assert abs(rates.mean() - np.exp(-2)) < 3 * rates.std() / np.sqrt(len(rates))


@pytest.mark.parametrize("truth", [0.002, 0.03, 0.5, 0.999])
def test_useless_luck_costs_nothing(truth):
    generator = np.random.default_rng(0)
    won = generator.binomial(4, truth, (1000, 250))
    rates, low, high, raw_low, raw_high = adjusted_results(won, generator.normal(0, 30, won.shape), 4)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.93
    assert (high - low <= raw_high - raw_low + 1e-12).all()
    assert rates.std() < 1.02 * won.mean(axis=1).std() / 4


def test_a_comparisons_interval_holds_the_true_difference_at_every_look():
    generator, missed, widths = np.random.default_rng(0), 0, []
    for _ in range(300):
        differences, so_far, held = Sums(), LuckSums(), True
        for _ in range(5):
            luck = generator.normal(0, 0.6, 400)
            scores = 2 * 0.01 + 0.8 * luck + generator.normal(0, 0.2, 400)
            add_adjusted(differences, so_far, scores, np.full(400, 2), 5 * luck)
            low, high = sequential_interval(differences)
            held &= low <= 0.01 <= high
        missed, widths = missed + (not held), [*widths, high - low]
    assert missed <= 15
    assert np.mean(widths) < 0.017  # without the luck it would be 0.037


def test_an_interval_over_seeds_covers_their_mean():
    generator, covered = np.random.default_rng(0), []
    for _ in range(1000):
        matches = [sums_of(generator.binomial(4, rate, 250), 4) for rate in generator.normal(0.3, 0.03, 4)]
        low, high = interval_over_seeds([wins.mean for wins in matches], list(map(rate_interval, matches)))
        covered.append(low <= 0.3 <= high)
    assert 0.93 <= np.mean(covered) <= 0.97
    assert interval_over_seeds([0.3] * 4, [(0.28, 0.34)] * 4) == pytest.approx((0.29, 0.32))


@pytest.mark.parametrize("differing", [0.001, 0.5])
def test_equal_players_are_rarely_called_different(differing):
    generator, called = np.random.default_rng(1), 0
    outcomes, shares = np.array([-1, 0, 1]), [differing / 2, 1 - differing, differing / 2]
    for _ in range(1000):
        sums = Sums()
        for counts in generator.multinomial(960, shares, 60):
            sums.add(outcomes, np.full(3, 2), counts)
            if verdict_of(sequential_interval(sums)) != "undecided":
                called += 1
                break
    assert called <= 50


def test_mean_interval():
    assert mean_interval([0.3]) is mean_interval([0.3, 0.3]) is None
    assert mean_interval([0.3, 0.32, 0.34]) == pytest.approx((0.2703, 0.3697), abs=1e-4)


def measured(generator, truth, games=400):
    """A match's rate and its interval."""
    wins, won = Sums(), generator.binomial(games, truth)
    wins.add(np.array([1, 0]), np.ones(2), np.array([won, games - won]))
    return wins.mean, rate_interval(wins)


def holds(estimate, truth):
    return estimate[1][0] <= truth <= estimate[1][1]


@pytest.mark.parametrize(("first", "second", "games"), [(0.27, 0.26, 2000), (0.98, 0.95, 2000), (0.98, 0.6, 40)])
def test_the_interval_of_a_difference_between_two_matches_holds(first, second, games):
    generator = np.random.default_rng(0)
    found = [weighted_sum([1, -1], [measured(generator, rate, games) for rate in (first, second)]) for _ in range(2000)]
    assert 0.94 <= np.mean([holds(one, first - second) for one in found]) <= (0.965 if games > 100 else 1)


@pytest.mark.parametrize("counts", [(2, 2), (3, 3), (2, 8), (10, 10)], ids=str)
@pytest.mark.parametrize("spreads", [(0.03, 0.03), (0.05, 0.001)], ids=str)
def test_the_intervals_of_a_comparison_of_methods_hold(counts, spreads):
    generator, held, games = np.random.default_rng(0), [], 20_000
    chance = stats.norm.cdf(0.04 / math.sqrt(sum(np.square(spreads)) + (0.4 * 0.6 + 0.36 * 0.64) / games))
    for _ in range(600):
        truths = map(generator.normal, (0.4, 0.36), spreads, counts)
        runs = [list(zip(*(measured(generator, rate, games) for rate in rates), strict=True)) for rates in truths]
        methods = [(np.mean(rates), interval_over_seeds(rates, intervals)) for rates, intervals in runs]
        held.append(
            [holds(weighted_sum([1, -1], methods), 0.04), holds(chance_of_beating(runs[0][0], runs[1][0]), chance)]
        )
    assert (np.mean(held, axis=0) >= 0.935).all()


def test_the_chance_of_beating_counts_pairs():
    assert chance_of_beating([1, 3, 5], [0, 3])[0] == 4.5 / 6
    assert chance_of_beating(range(10, 20), range(10)) == (1, (pytest.approx(0.025**0.1), 1))


@pytest.mark.parametrize(("count", "spread"), [(2, 0), (6, 0), (3, 0.03), (5, 0.03), (12, 0.03)])
def test_the_intervals_of_cross_play_hold(count, spread):
    """Each seed has a skill and a convention of its own, and each pair a fit. Without a `spread`, only dice vary."""
    generator, held = np.random.default_rng(0), []
    rows, columns = np.triu_indices(count)
    match_of = np.zeros((count, count), int)
    match_of[rows, columns] = match_of[columns, rows] = np.arange(len(rows))
    truths = {"with_itself": 0.6, "with_stranger": 0.55, "gap": 0.05}
    for _ in range(400):
        (skill, convention), fit = generator.normal(0, spread, (2, count)), generator.normal(0, spread / 2, len(rows))
        rates = (skill[rows] + skill[columns]) / 2 + np.where(rows == columns, 0.6 + convention[rows], 0.55 + fit)
        found = summary(match_of, [measured(generator, rate, 4000) for rate in rates], spread > 0)
        held.append([holds((found[name], found[f"{name}_interval"]), truth) for name, truth in truths.items()])
    assert (np.mean(held, axis=0) >= 0.925).all()
    assert count < 6 or (np.mean(held, axis=0) <= 0.98).all()


@pytest.mark.parametrize("sides", [2, 4])
@pytest.mark.parametrize("deals", [1, 10, 1000])
def test_ratings_and_leads_hold_the_true_strengths(sides, deals):
    truth, generator, held = np.array([0, 280, 290, 300, 450.0]), np.random.default_rng(0), []
    strength = 10 ** (truth / 400)
    for _ in range(1000 if deals == 1000 else 200):
        matches = {}
        for lone, copied in (itertools.combinations if sides == 2 else itertools.permutations)(range(5), 2):
            chance = strength[lone] / (strength[lone] + (sides - 1) * strength[copied])
            matches[lone, copied] = rate_of("", sums_of(generator.binomial(sides, chance, deals), sides), None)
        ratings = Ratings(matches, sides)
        leads = [holds(ratings.lead(a, b, 4), truth[a] - truth[b]) for a, b in itertools.pairwise(ratings.best_first())]
        held.append([*(holds(ratings.lead(one, 0), truth[one]) for one in range(1, 5)), all(leads)])
    assert (np.mean(held, axis=0) >= 0.92).all() and np.mean(held) >= 0.94
    assert deals < 1000 or np.mean(held) <= 0.975
