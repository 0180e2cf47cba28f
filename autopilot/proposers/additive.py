"""A sampler for few and noisy results: a Gaussian process in which each key adds a curve of its own.

Usually one or two keys decide an RL run. A model that learns which, and leaves the rest to chance, finds them
sooner than one that must be near a good result in every key.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autopilot.proposers.space import is_choice, places_of, value_at
from engines.settings import Key
from lab.analysis.series import Floats

BUMPS, WIDTH = 9, 0.16
"""A key's curve is a sum of so many bumps along its range."""
NOISE = 0.4
"""The variance of a result that no setting explains, where that of all results is 1."""
ROUNDS, LEAST_WEIGHT, MOST_WEIGHT = 4, 0.01, 2.0
CANDIDATES = 20
"""Few, since the very top of a model of so little data is mostly its error."""
MOST_RESULTS = 300


def sample(
    space: Mapping[str, Key], seen: Sequence[tuple[Mapping[str, Any], float]], seed: int
) -> dict[str, Any]:
    """The most promising of some random settings. `seen` has each result's rank, from 0 to 1."""
    keys, seen = list(space.values()), seen[-MOST_RESULTS:]
    places = places_of(space, [values for values, _ in seen])
    # Squared, since the order among poor results says little about where the best are.
    weights = _fit(_features(keys, places), np.array([rank for _, rank in seen]) ** 2)
    candidates = np.random.default_rng(seed).random((max(CANDIDATES, len(seen) // 2), len(keys)))
    best = candidates[(_features(keys, candidates) @ weights).sum(axis=0).argmax()]
    return {name: value_at(key, float(place)) for (name, key), place in zip(space.items(), best, strict=True)}


def _features(keys: Sequence[Key], places: Floats) -> Floats:
    """Key by setting by bump. A choice has a bump of its own, and a value outside the space has none."""
    size = max(BUMPS, *(len(key.search) for key in keys))
    bumps = np.exp(-0.5 * ((places.T[:, :, None] - np.linspace(0, 1, size)) / WIDTH) ** 2)
    for index, key in enumerate(keys):
        if is_choice(key):
            bumps[index] = np.floor(places[:, index, None] * len(key.search)) == np.arange(size)
    bumps = np.nan_to_num(bumps)
    features: Floats = bumps / np.maximum(np.linalg.norm(bumps, axis=2, keepdims=True), 1e-9)
    return features


def _fit(features: Floats, results: Floats) -> Floats:
    """The height of each bump. Each key's importance is MacKay's fixed point for the evidence."""
    results = (results - results.mean()) / (results.std() or 1)
    kernels = features @ features.transpose(0, 2, 1)
    fixed, importance = 1 + NOISE * np.eye(len(results)), np.full(len(kernels), 1 / len(kernels))
    for _ in range(ROUNDS):
        inverse = np.linalg.inv(np.tensordot(importance, kernels, 1) + fixed)
        dual = inverse @ results
        heights: Floats = (importance[:, None] * (dual @ features))[:, :, None]
        explained, expected = kernels @ dual @ dual, np.tensordot(kernels, inverse, 2)
        importance = np.minimum(importance * explained / (expected + 1e-9) + LEAST_WEIGHT, MOST_WEIGHT)
    return heights
