import math
from dataclasses import replace

import numpy as np
import pytest
from rich.cells import cell_len

from lab.analysis import scatter
from lab.analysis.levels import Levels


def points(x, y, failed=(), **marks):
    flags = np.isin(np.arange(len(x)), failed)
    return scatter.Points(Levels.of(x), np.array(y, float), flags, np.zeros(len(x), bool), **marks)


def drawn(shown, width=44, height=11, **log):
    return ["".join(text for text, _ in line) for line in scatter.plot(shown, width, height, **log).lines]


def marks(lines):
    """The lines above the axis, without their labels."""
    gutter = lines[-2].index("\u2514") + 1
    return [line[gutter:] for line in lines[:-2]]


def runs_in(lines):
    return sum(int(mark) if mark.isdigit() else mark != " " for line in marks(lines) for mark in line)


def test_a_run_is_drawn_at_the_ticks_of_its_values():
    lines = drawn(points([0.1, 0.2, 0.3], [0, 40, 100]), height=13)
    for x, y in (("0.1", "0"), ("0.2", "40"), ("0.3", "100")):
        line = next(line for line in lines if line.partition("\u2524")[0].strip() == y)
        column = line.index("\u25cf")
        assert lines[-2][column] == "\u252c" and lines[-1][column - 1 : column + 2] == x


def test_overlapping_runs_are_counted_even_under_the_best():
    lines = drawn(points([1] * 3 + [2] * 12 + [3] * 2 + [4], [0] * 15 + [5] * 2 + [3], best=15, selected=17))
    assert "".join("".join(marks(lines)).split()) == "\u26052\u25c63+"


def test_a_crowd_is_shaded():
    x, y = np.random.default_rng(0).normal(size=(2, 5000))
    assert set("".join(marks(drawn(points(x.tolist(), y), 80, 24)))) == {" ", *scatter.SHADES}


def test_a_log_axis_keeps_zeros_negatives_and_text():
    shown = points([-1, 0, 1e-4, 1e-3, 1e-2, None], [-5, 0, 1, 10, 100, 1000])
    lines = drawn(shown, 60, log_x=True, log_y=True)
    assert runs_in(lines) == 6
    assert lines[-1].split() == ["\u22640", "0.0001", "0.001", "0.01", "unset"]
    assert lines[-3].split() == ["\u22640\u250a", "2"]


def test_failed_and_unscored_runs_have_rows_of_their_own():
    lines = drawn(points(["adam", "sgd", "adam"], [1, math.nan, math.nan], failed=[1]))
    assert [line.split() for line in lines[-4:-2]] == [["failed\u250a", "x"], ["none\u250a", "\u25cb"]]
    assert lines[-1].split() == ["adam", "sgd"]


@pytest.mark.parametrize(
    ("values", "suits"),
    [
        ([1e-4, 1e-3, 1e-2], True),
        ([0, 1e-4, 1e-3, 1e-2], True),
        ([1, 20, 40, 60], False),
        ([-1, 1, 10, 100], False),
    ],
)
def test_a_log_axis_suits_values_that_grow_by_factors(values, suits):
    assert scatter.suits_log(np.array(values, float)) is suits


@pytest.mark.parametrize(
    "x",
    [
        [1] * 6,
        [0, 0, 0, 5, 5, None],
        [-1e308, 0, 1, 2, 3, 1e308],
        [1 + n * 2e-16 for n in range(6)],
        [True, False, math.inf, math.nan, 10**400, [1]],
        [f"/long/\u8def\u5f84/{n}/\u6a21\u578b" for n in range(6)],
    ],
)
@pytest.mark.parametrize(
    "y", [[0] * 6, [math.nan] * 6, [-1e308, 0, 1e-300, 1, 2, 1e308], [-3, -2, -1, 0.1, 7, 9]]
)
def test_every_run_is_drawn_whatever_its_values(x, y):
    for (width, height), log in zip([(44, 6), (44, 9), (30, 7), (150, 50)], [False, True] * 2, strict=True):
        lines = drawn(points(x, y), width, height, log_x=log, log_y=log)
        assert runs_in(lines) == 6 and len(lines) == height and max(map(cell_len, lines)) <= width
    assert scatter.plot(replace(points(x, y), best=0), 5, 3).lines == []
