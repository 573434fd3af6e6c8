import numpy as np
import pytest

from aggravation_agents.evaluation.comparison import verdict_of
from aggravation_agents.evaluation.lineup import lineup_of
from aggravation_agents.evaluation.ratings import fit_ratings
from aggravation_agents.evaluation.scoring import Match, play_chunk
from aggravation_agents.evaluation.statistics import (
    Sums,
    adjusted_interval,
    mean_interval,
    rate_interval,
    sequential_interval,
)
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


def test_intervals_cover_the_truth_of_real_games():
    rules = Rules(players=2, marbles=2)
    match = Match(lineup_of("expert", "furthest", rules), 0, make_player("race", rules))
    chunk = play_chunk(match, range(REPEATS * 200))
    raw, adjusted = (chunk.by_deal(scores)[0].reshape(REPEATS, -1) for scores in (chunk.won, chunk.won - chunk.luck))
    truth = adjusted.mean() / 2  # far more precise than any one repeat
    assert 0.93 <= coverage(rate_interval, raw, 2, truth) <= 0.97
    assert 0.93 <= coverage(adjusted_interval, adjusted, 2, truth) <= 0.97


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
