import numpy as np
import pytest

from aggravation_agents.evaluation.comparison import verdict_of
from aggravation_agents.evaluation.scoring import Match, lineup_of, play_chunk
from aggravation_agents.evaluation.statistics import (
    LuckSums,
    Sums,
    add_adjusted,
    adjusted_interval,
    interval_over_seeds,
    mean_interval,
    rate_interval,
    sequential_interval,
)
from aggravation_agents.evaluation.tournament import fit_ratings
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


@pytest.mark.parametrize("sides", [2, 4])
def test_ratings_recover_known_strengths(sides):
    truth, generator = np.array([0, 100, 300.0]), np.random.default_rng(0)
    strength, outcomes = 10 ** (truth / 400), {}
    for lone, copied in [(a, b) for a in range(3) for b in range(3) if a != b]:
        chance = strength[lone] / (strength[lone] + (sides - 1) * strength[copied])
        outcomes[lone, copied] = np.bincount(generator.binomial(sides, chance, 4000), minlength=sides + 1).tolist()
    ratings, intervals = fit_ratings(outcomes, 3, anchor=0, seed=0)
    assert ratings == pytest.approx(truth, abs=8)
    assert (intervals[:, 0] <= truth).all()
    assert (truth <= intervals[:, 1]).all()
    assert 2 < np.ptp(intervals[2]) < 20
