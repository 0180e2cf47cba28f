import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab import formatting

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
# Once a test has trained in this process, subnormal numbers are flushed to zero.
floats = st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False)
round_numbers = st.builds(lambda head, zeros: head * 10**zeros, st.integers(-9999, 9999), st.integers(0, 400))
scalars = st.none() | st.booleans() | st.integers() | floats | st.text(max_size=4)
nested = st.lists(
    scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.just("a"), scalars), max_size=3
)


@seeded
@given(st.integers() | round_numbers | floats)
def test_a_number_as_a_setting_means_the_same_number(value):
    text = formatting.setting(value)
    if power := {"k": 3, "M": 6, "G": 9}.get(text[-1]):
        assert float(f"{text[:-1]}e{power}") == value
    else:
        assert type(value)(text) == value


@seeded
@given(nested)
def test_a_list_as_a_setting_is_the_same_list_even_in_the_labbook(value):
    assert json.loads(formatting.one_line(formatting.setting(value))) == value


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.9997, "0.9997"),
        (np.float64(0.4321), "0.4321"),
        (-1_500_000, "-1.5M"),
        (1_230_000, "1.23M"),
        (12_340_000, "12340000"),
        ([0.9, True, None, "a"], '[0.9, true, null, "a"]'),
        ("adam", "adam"),
        ("", '""'),
        ("a\tb", '"a\\tb"'),
    ],
)
def test_settings(value, text):
    assert formatting.setting(value) == text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.9996, "0.9996"),
        (0.999996, "0.999996"),
        (499.7, "499.7"),
        (99.96, "99.96"),
        (999.7, "999.7"),
        (999.97, "999.97"),
        (20.96, "20.96"),
        (-100.04, "-100.04"),
        (1.0004, "1.0004"),
        (1e-9, "1e-09"),
        (0.43219, "0.432"),
        (1000.0, "1000"),
        (-0.0, "0"),
        (3.0000000000000004, "3"),
        (99_960_000, "99960000"),
        (math.nan, "nan"),
        (-math.inf, "-inf"),
    ],
)
def test_scores(value, text):
    assert formatting.number(value) == text


@seeded
@given(st.integers(-(10**6), 10**6), st.floats(1e-7, 0.9))
def test_a_score_short_of_a_whole_number_reads_short_of_it(whole, gap):
    shown = float(formatting.number(whole - gap))
    assert whole - 1 < shown < whole and shown == pytest.approx(whole - gap, rel=0.005)


def test_intervals_and_differences():
    assert formatting.with_interval(0.9996, [0.0004, 0.99998]) == "0.9996 [0.0004, 0.99998]"
    assert formatting.with_interval(500.0, [500.0, 500.0]) == "500 [no spread]"
    assert formatting.with_interval(0.5, [0.49996, 0.50004]) == "0.5 [0.49996, 0.50004]"
    assert [formatting.difference(value) for value in (2.3 - 1.3, -999.7, -0.0)] == ["+1", "-999.7", "+0"]


def test_counts_sizes_and_progress_never_arrive_early():
    counts = (0, 0.6667, 0.9996, 999.7, 1000, 499_700, 999_600, 2_000_896, 999.7e9, 1.5e12, 1e20, math.inf)
    assert " ".join(map(formatting.count, counts)) == "0 0.667 0.999 999 1k 499k 999k 2M 999G 1.5T 1e+20 inf"
    assert list(map(formatting.size, (0, 999, 999_600, 1_500_000))) == ["0 B", "999 B", "999 kB", "1.5 MB"]
    assert list(map(formatting.progress, (0, 0.29, 0.9996, 1))) == ["0%", "29%", "99%", "99%"]


def test_a_list_of_changes_is_cut_between_them():
    changed = {"train.gamma": (0.999, 0.9997), "train.lr": (0.1, 0.4321), "train.seed": (1, 2)}
    assert formatting.changes(changed, 36) == "gamma 0.999 → 0.9997 and 2 more"
