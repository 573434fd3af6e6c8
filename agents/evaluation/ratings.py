"""Bradley-Terry ratings on the Elo scale, from matches of one player against copies of another."""

from __future__ import annotations

import math

import choix
import numpy as np

from .round_robin import Outcomes

_ELO = 400 / math.log(10)
_RESAMPLES = 500


def fit_ratings(outcomes: Outcomes, count: int, anchor: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Ratings, and their 95% intervals [player, end] from resampling each match's deals."""
    pairs, deals = np.array(list(outcomes)), np.array(list(outcomes.values()))
    sides, totals = deals.shape[1] - 1, deals.sum(axis=1)

    def fit(deals: np.ndarray, start: np.ndarray | None) -> np.ndarray:
        # Half a win each way keeps a rating finite when a player wins or loses every game.
        wins = deals @ np.arange(sides + 1) + 0.5
        losses = totals * sides + 1 - wins
        beats = np.zeros((count, count))
        # A win against `sides - 1` copies counts once for each, so that equal players come out equal.
        np.add.at(beats, (pairs[:, 0], pairs[:, 1]), wins * (sides - 1))
        np.add.at(beats, (pairs[:, 1], pairs[:, 0]), losses)
        strengths = choix.ilsr_pairwise_dense(beats / beats.max(), initial_params=start, max_iter=1000, tol=1e-6)
        return strengths - strengths[anchor]

    generator, fitted = np.random.default_rng(seed), fit(deals, None)
    shares = (deals + 1 / (sides + 1)) / (totals[:, None] + 1)  # one deal more, spread over all outcomes
    resampled = [fit(generator.multinomial(totals, shares), fitted) for _ in range(_RESAMPLES)]
    half = 1.96 * np.std(resampled, axis=0)
    return _ELO * fitted, _ELO * np.column_stack([fitted - half, fitted + half])
