"""Least squares of the scores' ranks on settings, for the ranks as they are and for shuffles of them.

A number is fitted by a smooth curve over its own ranks, so its scale is of no account and a peak in the
middle is seen. Any other value gets a mean of its own.
"""

from __future__ import annotations

import mmap
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lab.analysis.levels import Floats, Integers, Levels

# The curves that are tried, by their half waves, and the results that a half wave needs beyond the second.
WAVES, RESULTS_PER_WAVE = (1, 2, 4, 6), 8
# How many times its worth by chance a further term must explain to be kept.
PENALTY = 2.0
MAX_CATEGORIES = 12
SHUFFLES, FEWEST_SHUFFLES, SHUFFLED_VALUES = 1999, 199, 1_000_000
# Numbers held at a time, which bounds the memory.
CHUNK = 100_000
TOLERANCE = 1e-4


class Test(NamedTuple):
    share: float
    """Of the variance, less what its terms explain by chance. It may be negative."""
    strength: Floats
    """As a normal deviate: first for the ranks as they are, then for each shuffle."""


@dataclass(frozen=True)
class Fit:
    """Only products of the terms and the ranks are kept, so that a step costs the same for any runs."""

    blocks: dict[str, tuple[slice, list[int]]]
    """Each setting's terms, and the numbers of them that make a whole curve."""
    products: Floats
    """Of each term with each."""
    moments: Floats
    """Of each term with each order of the ranks."""
    left: Floats
    """The sum of squares that is yet to be explained, in each order."""
    dof: int
    total: float

    @classmethod
    def of(
        cls,
        settings: Mapping[str, Levels],
        ranks: Floats,
        strata: Integers | None = None,
        within: bool = False,
    ) -> Fit:
        """With `strata`, numbered from 0, only differences inside one count. `within` shuffles only there."""
        size = len(ranks)
        strata = np.zeros(size, np.intp) if strata is None else strata
        order, counts = np.argsort(strata, kind="stable"), np.bincount(strata)

        def centred(rows: Floats) -> Floats:
            means = np.add.reduceat(rows, counts.cumsum() - counts, axis=1) / counts
            rows -= np.repeat(means, counts, axis=1)
            return rows

        # Mapped, since rows that stay unused then take no memory, and malloc would not give the rest back.
        most = len(settings) * (MAX_CATEGORIES + 1 + WAVES[-1])
        terms = np.frombuffer(mmap.mmap(-1, 4 * most * size), np.float32).reshape(most, size)
        blocks, start = {}, 0
        for key, levels in settings.items():
            rows, stops = _terms(levels.at(order))
            block = slice(start, start := start + len(rows))
            terms[block], blocks[key] = centred(rows), (block, stops)
        terms, products = terms[:start], np.zeros((start, start))
        for first in range(0, size, step := CHUNK // max(1, start)):
            piece = terms[:, first : first + step].astype(float)
            products += piece @ piece.T

        orders = 1 + min(SHUFFLES, max(FEWEST_SHUFFLES, SHUFFLED_VALUES // size))
        # Seeded by name, or the fits of a grid's settings would all draw the same, and count as one.
        random, moments, left = np.random.default_rng(zlib.crc32(ascii(list(settings)).encode())), [], []
        for first in range(0, orders, step := max(1, CHUNK // size)):
            shape = min(step, orders - first), size
            if within:
                shuffled = ranks[order][np.argsort(strata[order] + random.random(shape), axis=1)]
            else:
                shuffled = random.permuted(np.broadcast_to(ranks, shape), axis=1, out=np.empty(shape))
            if first == 0:
                shuffled[0] = ranks[order]
            left.append(np.einsum("ij,ij->i", centred(shuffled), shuffled))
            moments.append((terms @ shuffled.T.astype(np.float32)).astype(float))
        total = float(ranks.var() * size)
        return cls(blocks, products, np.hstack(moments), np.concatenate(left), size - len(counts), total)

    def without(self, key: str) -> Fit:
        """What is left once a setting is allowed for."""
        block, weights = self.blocks[key][0], self._orthonormal(key)[0]
        shared, explained = weights @ self.products[block], weights @ self.moments[block]
        return replace(
            self,
            products=self.products - shared.T @ shared,
            moments=self.moments - shared.T @ explained,
            left=self.left - (explained**2).sum(axis=0),
            dof=self.dof - len(weights),
        )

    def test(self, key: str) -> Test:
        block, stops = self.blocks[key]
        weights, kept = self._orthonormal(key)
        sizes = np.unique(np.searchsorted(kept, stops))
        sizes = sizes[(sizes > 0) & (sizes < self.dof)]
        if not sizes.size or self.left[0] <= TOLERANCE * self.total or self.total < 1e-12:
            return Test(0.0, np.full(len(self.left), -np.inf))
        explained = ((weights @ self.moments[block]) ** 2).cumsum(axis=0)[sizes - 1]
        used, free = sizes[:, None], self.dof - sizes[:, None]
        noise = np.maximum(self.left - explained, TOLERANCE * self.total) / free
        # Paulson's approximation to F, which puts curves of any number of terms on one scale.
        root, first, second = np.cbrt(explained / used / noise), 2 / (9 * used), 2 / (9 * free)
        strength = ((1 - second) * root - (1 - first)) / np.sqrt(first + second * root**2)
        chance = sizes * noise[:, 0]
        best = np.argmax(explained[:, 0] - PENALTY * chance)
        return Test(float((explained[best, 0] - chance[best]) / self.total), strength.max(axis=0))

    def _orthonormal(self, key: str) -> tuple[Floats, list[int]]:
        """Gram-Schmidt on a setting's terms, as weights of them, and which terms added something."""
        block = self.blocks[key][0]
        products = self.products[block, block]
        weights, kept = np.zeros((0, len(products))), []
        for place, unit in enumerate(np.eye(len(products))):
            row = unit - (weights @ products[place]) @ weights
            if (length := row @ products @ row) > TOLERANCE:
                weights = np.vstack([weights, row / np.sqrt(length)])
                kept.append(place)
        return weights, kept


def _terms(levels: Levels) -> tuple[Floats, list[int]]:
    codes, counts, numbers = levels.codes, levels.counts, len(levels.numbers)
    common = numbers + np.argsort(-counts[numbers:], kind="stable")[:MAX_CATEGORIES]
    rows = [codes == code for code in common if counts[code] > 1]
    numeric = codes < numbers
    if numeric.any() and not numeric.all():
        rows.append(numeric)
    most = min(WAVES[-1], np.count_nonzero(counts[:numbers]) - 1, max(2, numeric.sum() // RESULTS_PER_WAVE))
    terms = np.zeros((len(rows) + max(0, most), len(codes)))
    for place, row in enumerate(rows):
        terms[place] = row
    if most > 0:
        below = counts[:numbers].cumsum()
        angles = (np.pi * (below - counts[:numbers] / 2) / below[-1])[codes[numeric]]
        terms[len(rows) :, numeric] = np.cos(np.arange(1, most + 1)[:, None] * angles)
    return terms, [len(rows) + waves for waves in (0, *WAVES)]
