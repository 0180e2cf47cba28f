"""Bradley-Terry ratings on the Elo scale. `results[i, j]` is i's wins, draws and losses against j."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

MEAN_RATING, POINTS_PER_LOGIT = 1000, 400 / math.log(10)
RESAMPLES = 400


def rate(results: NDArray[np.int64]) -> NDArray[np.float64]:
    """A draw is half a win. Each pair gets one extra draw, so that an unbeaten player's rating is finite."""
    others = 1 - np.eye(len(results))
    points, games = results[..., 0] + (results[..., 1] + others) / 2, results.sum(-1) + others
    strength = np.zeros(len(results))
    for _ in range(100):
        expected = 1 / (1 + np.exp(strength - strength[:, None]))
        information = games * expected * (1 - expected)
        # Newton's method. The added 1 pins the mean, which the results leave open.
        step = np.linalg.solve(
            np.diag(information.sum(1)) - information + 1, (points - games * expected).sum(1)
        )
        strength += step / max(1, abs(step).max())
        if abs(step).max() < 1e-9:
            break
    return MEAN_RATING + POINTS_PER_LOGIT * strength


def intervals(results: NDArray[np.int64], seed: int) -> NDArray[np.float64]:
    """95% intervals, by a parametric bootstrap from each pair's outcome rates."""
    rng, pairs = np.random.default_rng(seed), np.triu_indices(len(results), 1)
    counts, resampled, samples = results[pairs], np.zeros_like(results), []
    # Half a game of each outcome, or a clean sweep would look certain.
    rates = (counts + 0.5) / (counts + 0.5).sum(1, keepdims=True)
    for _ in range(RESAMPLES):
        resampled[pairs] = rng.multinomial(counts.sum(1), rates)
        resampled[pairs[::-1]] = resampled[pairs][:, ::-1]
        samples.append(rate(resampled))
    low, high = np.percentile(samples, (2.5, 97.5), axis=0)
    rated = rate(results)
    return np.stack([np.minimum(low, rated), np.maximum(high, rated)], axis=1)
