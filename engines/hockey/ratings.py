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


def performance(records: NDArray[np.int64], opponents: NDArray[np.float64]) -> NDArray[np.float64]:
    """The rating at which one would expect these wins, draws and losses against opponents of known ratings.

    As in `rate`, each gets one extra draw. Leading axes of `records` are separate players.
    """
    points, games = (records[..., 0] + (records[..., 1] + 1) / 2).sum(-1), records.sum(-1) + 1
    rating, step = np.full(points.shape, opponents.mean()), np.ptp(opponents) + 16 * POINTS_PER_LOGIT
    while (step := step / 2) > 1e-9:
        expected = (games / (1 + np.exp((opponents - rating[..., None]) / POINTS_PER_LOGIT))).sum(-1)
        rating = rating + step * np.sign(points - expected)
    return rating


def against_panel(records: NDArray[np.int64], seed: int) -> tuple[float, list[float]]:
    """A performance rating, with the panel at the mean, and its 95% interval."""
    panel, rng = np.full(len(records), float(MEAN_RATING)), np.random.default_rng(seed)
    rating, resampled = (
        float(performance(records, panel)),
        [_resample(records, rng) for _ in range(RESAMPLES)],
    )
    low, high = np.percentile(performance(np.array(resampled), panel), (2.5, 97.5)).tolist()
    return rating, [min(low, rating), max(high, rating)]


def _resample(records: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
    # Half a game of each outcome, or a clean sweep would look certain.
    return rng.multinomial(records.sum(1), (records + 0.5) / (records + 0.5).sum(1, keepdims=True))


def intervals(results: NDArray[np.int64], seed: int) -> NDArray[np.float64]:
    """95% intervals, by a parametric bootstrap from each pair's outcome rates."""
    rng, pairs = np.random.default_rng(seed), np.triu_indices(len(results), 1)
    resampled, samples = np.zeros_like(results), []
    for _ in range(RESAMPLES):
        resampled[pairs] = _resample(results[pairs], rng)
        resampled[pairs[::-1]] = resampled[pairs][:, ::-1]
        samples.append(rate(resampled))
    low, high = np.percentile(samples, (2.5, 97.5), axis=0)
    rated = rate(results)
    return np.stack([np.minimum(low, rated), np.maximum(high, rated)], axis=1)
