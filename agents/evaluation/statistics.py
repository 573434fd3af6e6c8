"""Intervals and tests over deals. The games of one deal share their dice, so a deal is the unit."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

Interval = tuple[float, float]
Estimate = tuple[float, Interval]

ERROR_RATE = 0.05
_FEW_EVENTS = 10
_EVENTS_TO_WEIGH_LUCK = 30  # wins, and as many losses
_MISSED_DEAL = 0.25  # added to a spread, for a rare deal that the sample may have missed
_FOLDS = 32
_FIRST_DEALS = 8  # of a sequential test, which have no weight for their luck yet
_MIXTURE_VARIANCE = 8.0  # the sequential bound is tightest near ten times this sum of squares


@dataclasses.dataclass
class Sums:
    """Running sums of a score over deals. The last deal of a match may have fewer games."""

    deals: int = 0
    games: int = 0
    total: float = 0.0  # of the deals' scores
    squares: float = 0.0  # of their squares
    weighted: float = 0.0  # of each score times the deal's number of games
    size_squares: float = 0.0  # of the squares of those numbers

    def add(self, totals: np.ndarray, sizes: np.ndarray, repeats: np.ndarray | None = None) -> None:
        """Add deals with these total scores and numbers of games, each `repeats` times."""
        repeats = np.ones(len(sizes), np.int64) if repeats is None else repeats
        self.deals += int(repeats.sum())
        self.games += int((repeats * sizes).sum())
        self.total += float((repeats * totals).sum())
        self.squares += float((repeats * totals * totals).sum())
        self.weighted += float((repeats * totals * sizes).sum())
        self.size_squares += float((repeats * sizes * sizes).sum())

    @property
    def mean(self) -> float:
        return self.total / self.games

    @property
    def spread(self) -> float:
        """The sum over deals of the squared distance from the expected total."""
        return max(0.0, self.squares - 2 * self.mean * self.weighted + self.mean**2 * self.size_squares)

    @property
    def variance(self) -> float:
        """The variance of the mean. A small spread may have missed rare deals, so it is padded by up to 3."""
        return (self.spread * self.deals / max(self.deals - 1, 1) + 3 / (1 + self.spread / 6)) / self.games**2


class LuckSums:
    """Running sums over deals, from which luck is taken out as a control variate.

    Luck has mean zero, so any multiple of it can be taken off a score. The multiple that leaves the least variance is
    fitted. Fitting it on the very deals that it is used for would add a bias, so each fold of deals takes the others'.
    """

    def __init__(self) -> None:
        self._products = np.zeros((_FOLDS, 4, 4))  # for each fold, of the columns: 1, games, score and luck

    def add(self, scores: np.ndarray, sizes: np.ndarray, luck: np.ndarray) -> None:
        """Add deals with these total scores, numbers of games and total luck."""
        columns = np.column_stack([np.ones(len(sizes)), sizes, scores, luck])
        folds = (int(self._products[:, 0, 0].sum()) + np.arange(len(sizes))) % _FOLDS
        np.add.at(self._products, folds, columns[:, :, None] * columns[:, None, :])

    @property
    def weight(self) -> float:
        """The multiple of luck to take off the scores of deals that are still to come."""
        return float(_weights(self._products.sum(axis=0, keepdims=True))[0])

    def plain(self) -> Sums:
        return self._less_luck(np.zeros(_FOLDS))

    def adjusted(self) -> Sums:
        """The sums of the scores less their weighted luck."""
        return self._less_luck(_weights(np.tensordot(1 - np.eye(_FOLDS), self._products, 1)))

    def _less_luck(self, weights: np.ndarray) -> Sums:
        columns = np.zeros((_FOLDS, 3, 4))
        columns[:, :, :3], columns[:, 2, 3] = np.eye(3), -weights
        (deals, games, total), (_, size_squares, weighted), (*_, squares) = (
            (columns @ self._products @ columns.transpose(0, 2, 1)).sum(axis=0).tolist()
        )
        return Sums(round(deals), round(games), total, squares, weighted, size_squares)


def _weights(products: np.ndarray) -> np.ndarray:
    """The slope of score on luck, for each matrix of products in `LuckSums`. It is 0 where luck has not varied."""
    rate = products[:, 0, 2] / np.maximum(products[:, 0, 1], 1)
    covariance, variance = products[:, 2, 3] - rate * products[:, 1, 3], products[:, 3, 3]
    return np.divide(covariance, variance, out=np.zeros(len(products)), where=variance > 1e-18)


def _quantile(count: int) -> float:
    """Student's t for a 95% interval from that many samples."""
    return float(special.stdtrit(count - 1, 1 - ERROR_RATE / 2))


def rate_interval(wins: Sums) -> Interval:
    """Wilson's interval on the effective number of games; Clopper and Pearson's if wins or losses are few."""
    if wins.deals < 2:
        return 0.0, 1.0
    rate, padded = wins.mean, (wins.total + 2) / (wins.games + 4)
    games = padded * (1 - padded) / wins.variance
    won, lost = rate * games, (1 - rate) * games
    if min(won, lost) < _FEW_EVENTS:
        return _clopper_pearson(won, lost)
    z = _quantile(wins.deals)
    middle = (won + z * z / 2) / (games + z * z)
    half = z * math.sqrt(won * lost / games + z * z / 4) / (games + z * z)
    return middle - half, middle + half


def share_interval(count: int, total: int) -> Interval:
    """Clopper and Pearson's interval for `count` successes in independent trials."""
    return _clopper_pearson(count, total - count)


def _clopper_pearson(won: float, lost: float) -> Interval:
    low = special.betaincinv(won, lost + 1, ERROR_RATE / 2) if won else 0.0
    high = special.betaincinv(won + 1, lost, 1 - ERROR_RATE / 2) if lost else 1.0
    return float(low), float(high)


def adjusted_interval(wins: Sums, adjusted: Sums) -> Interval:
    """The raw interval, moved to the adjusted rate and narrowed as much as the spread has shrunk. It is never wider.

    With few wins or few losses neither the weight of luck nor the spread is known well, so it goes part of the way.
    """
    scale = math.sqrt(min(1.0, (adjusted.spread + _MISSED_DEAL) / (wins.spread + _MISSED_DEAL)))
    rate, trust = _clip(adjusted.mean), _trust(wins)
    low, high = ((1 - trust) * end + trust * _clip(rate + scale * (end - wins.mean)) for end in rate_interval(wins))
    return low, high


def _trust(wins: Sums) -> float:
    events = min(wins.total, wins.games - wins.total)
    return _clip((events - _FEW_EVENTS) / (_EVENTS_TO_WEIGH_LUCK - _FEW_EVENTS))


def efficiency(wins: Sums, adjusted: Sums) -> float | None:
    """How many independent, unadjusted games one of these is worth. None if too few differ to tell."""
    spread = min(adjusted.spread, wins.spread)
    return wins.total * (1 - wins.mean) / (spread + _MISSED_DEAL) if _trust(wins) == 1 and spread > 1e-6 else None


def _clip(rate: float) -> float:
    return min(1.0, max(0.0, rate))


def add_adjusted(differences: Sums, so_far: LuckSums, scores: np.ndarray, sizes: np.ndarray, luck: np.ndarray) -> None:
    """Add deals with their luck weighted by earlier deals alone, which the sequential test needs to stay valid."""
    start = 0
    while start < len(scores):
        part = slice(start, start + max(_FIRST_DEALS, differences.deals))
        differences.add(scores[part] - so_far.weight * luck[part], sizes[part])
        so_far.add(scores[part], sizes[part], luck[part])
        start = part.stop


def sequential_interval(differences: Sums) -> Interval:
    """Robbins's normal-mixture bound: it may be looked at after every deal and still errs at most 5% of the time."""
    variance = differences.squares + _MIXTURE_VARIANCE
    half = math.sqrt(variance * math.log(variance / (_MIXTURE_VARIANCE * ERROR_RATE**2))) / differences.games
    return max(-1.0, differences.mean - half), min(1.0, differences.mean + half)


def weighted_sum(weights: ArrayLike, estimates: Iterable[Estimate]) -> Estimate:
    """A weighted sum of independent rates, and its interval: the arms of their intervals add up in squares."""
    rates, intervals = zip(*estimates, strict=True)
    arms = np.sort(np.array(weights)[:, None] * (np.array(intervals) - np.array(rates)[:, None]))
    total, (below, above) = float(np.dot(weights, rates)), np.sqrt(np.square(arms).sum(axis=0)).tolist()
    return total, (total - below, total + above)


def chance_of_beating(rates: Sequence[float], others: Sequence[float]) -> Estimate:
    """The share of all pairs in which one of `rates` is above one of `others`, a tie counting half.

    It varies no more than a share of as many coin flips as the shorter list has, so it takes their interval.
    """
    chance, flips = float(np.sign(np.subtract.outer(rates, others)).mean() + 1) / 2, min(len(rates), len(others))
    return chance, _clopper_pearson(chance * flips, (1 - chance) * flips)


def interval_over_seeds(rates: list[float], intervals: list[Interval]) -> Interval:
    """Student's interval for the mean of rates that each had dice of their own, and their own `intervals`.

    Rates that happen to agree cannot make it narrower than their dice allow.
    """
    mean, (lowest, highest) = weighted_sum([1 / len(rates)] * len(rates), zip(rates, intervals, strict=True))
    low, high = mean_interval(rates) or (mean, mean)
    return min(low, _clip(lowest)), max(high, _clip(highest))


def mean_interval(values: list[float]) -> Interval | None:
    """Student's interval for the mean of independent rates, such as those of several seeds.

    None for one rate, or for equal ones: they say nothing of the spread.
    """
    if len(set(values)) < 2:
        return None
    mean, margin = float(np.mean(values)), mean_margin(values)
    return _clip(mean - margin), _clip(mean + margin)


def cost_interval(costs: np.ndarray, large_cost: float) -> Interval:
    """Fay and Feuer's gamma interval, for the mean of independent costs of which most may be zero and a few large.

    Student's interval is too low there. The high end allows for one more cost, which the sample may have missed: one
    like those that make up its total, or the `large_cost` if that is larger.
    """
    count, total = len(costs), float(costs.sum())
    spread = count * float(costs.var(ddof=1)) if count > 1 else total**2
    missed = max(large_cost, float(np.square(costs).sum()) / total if total else 0)

    def end(total: float, spread: float, chance: float) -> float:
        return (
            float(special.gammaincinv(total**2 / spread, chance)) * spread / total / count if spread else total / count
        )

    return end(total, spread, ERROR_RATE / 2), _clip(end(total + missed, spread + missed**2, 1 - ERROR_RATE / 2))


def mean_margin(values: Sequence[float]) -> float:
    """Half the width of Student's interval for their mean; 0 for a single value."""
    count = len(values)
    return _quantile(count) * float(np.std(values, ddof=1)) / math.sqrt(count) if count > 1 else 0.0
