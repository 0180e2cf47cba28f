"""Round ticks, on the rows and columns that have their values."""

import math
import random
import re

import numpy as np
import pytest

from lab.analysis import axes, ticks
from lab.analysis.bands import Band
from lab.analysis.braille_chart import View, plot
from lab.analysis.series import HIGH, LOW, STEP, TOTAL, Series


def value_of(label):
    return float(label.replace("k", "e3").replace("M", "e6").replace("G", "e9").replace("T", "e12"))


def series_of(steps, values, times=None):
    series = Series()
    series.extend(list(steps), list(values), times)
    return series


def test_ticks_are_round_and_their_labels_short_and_exact():
    assert ticks.linear(0.013, 0.97, 6) == [0.2, 0.4, 0.6, 0.8]
    assert ticks.logarithmic(3e-5, 0.02, 4) == [1e-4, 1e-3, 1e-2]
    assert ticks.rounded_out(-3, 1715.8, 6) == (-500, 2000)
    assert ticks.labels([-0.0, 0.25, 200_000, 1_500_000, 1001]) == ["0", "0.25", "200k", "1.5M", "1001"]
    assert ticks.labels([1e-5, 1e-4]) == ["1e-5", "1e-4"]
    assert ticks.time_labels(ticks.times(0, 100, 4)) == ["0", "30s", "1m", "1m30s"]
    assert ticks.time_labels(ticks.times(0, 9000, 4)) == ["0", "1h", "2h"]


@pytest.mark.parametrize("log", [False, True])
def test_every_label_has_the_value_of_its_row_and_all_values_fit(log):
    draw = random.Random(0)
    for _ in range(300):
        rows, size = draw.randint(3, 50), 1 if log else 10 ** draw.uniform(-6, 8)
        low = draw.uniform(-3, 3) * size
        high = low + 10 ** draw.uniform(-3, 1) * size
        scale = axes.vertical(low, high, rows, log)
        assert scale.bottom - scale.per_row / 2 <= low < high <= scale.bottom + (rows - 0.5) * scale.per_row
        assert len(set(scale.labels.values())) == len(scale.labels) >= 2
        assert log or rows < 6 or high - low > rows * scale.per_row / 2
        for row, label in scale.labels.items():
            value = math.log10(value_of(label)) if log else value_of(label)
            assert (value - scale.bottom) / scale.per_row == pytest.approx(row, abs=1e-6)


@pytest.mark.parametrize("size", [(40, 11), (77, 16), (150, 30)])
def test_a_point_is_drawn_at_the_ticks_of_its_value_and_its_step(size):
    steps = range(0, 207_001, 1000)
    values = [1.0 if step == 200_000 else 0.03 for step in steps]
    drawn = plot([series_of(steps, values).buckets], *size, View())
    *rows, rule, labels = ("".join(text for text, _ in line) for line in drawn.lines)
    peak = next(row for row in rows if row[drawn.gutter :].strip())
    assert peak[: drawn.gutter].strip() == "1\u2524"
    marks = [mark.start() for mark in re.finditer("\u252c", rule)]
    column = dict(zip(labels.split(), marks, strict=True))["200k"]
    assert peak[column] != " " and not peak[drawn.gutter : column - 1].strip()


def test_the_mean_of_seeds_does_not_jump_where_one_ends():
    seeds = [series_of(range(1, end + 1), [value] * end) for end, value in ((50, 0), (100, 4), (100, 8))]
    for finished, end in ((True, 100), (False, 50)):
        buckets = Band(seeds, finished).buckets
        assert (buckets[STEP, 0], buckets[STEP, -1]) == (1, end)
        assert [set(buckets[row]) for row in (LOW, TOTAL, HIGH)] == [{0}, {4}, {8}]

    drawn = plot([Band(seeds, True).buckets], 40, 11, View(), banded=[0])
    assert all(1 in shades for shades in drawn.shades[1:8])
    lit = [line[0][0].strip() for line in drawn.lines[:-2] if "".join(text for text, _ in line[1:]).strip()]
    assert lit == ["4\u2524"]


def test_seeds_are_averaged_at_equal_times_on_the_time_axis():
    fast, slow = (series_of([0, 10], [0, 10], [0, seconds]) for seconds in (10, 20))
    buckets = Band([fast, slow], True).along(time=True)
    assert np.array([buckets[STEP], buckets[TOTAL]]).tolist() == [[0, 10, 20], [0, 7.5, 10]]
    assert not series_of([1], [1]).along(time=True).size
