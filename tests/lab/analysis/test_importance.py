from itertools import product

import numpy as np
import pytest

from lab.analysis.importance import CLEAR, FOLLOWS, TOO_FEW, UNCLEAR, rank_settings
from lab.analysis.levels import Levels
from lab.analysis.ranges import ranges_of


@pytest.fixture
def random():
    return np.random.default_rng(0)


def levels(values):
    return Levels.of(values.tolist() if isinstance(values, np.ndarray) else values)


def ranked(scores, **settings):
    effects = rank_settings(
        {key: levels(values) for key, values in settings.items()}, np.array(scores, float)
    )
    return {effect.key: effect for effect in effects}


def verdicts(scores, **settings):
    return {key: effect.verdict for key, effect in ranked(scores, **settings).items()}


def grid(*sizes):
    return np.array(list(product(*map(range, sizes)))).T


def test_a_peak_in_the_middle_is_found_where_correlation_sees_nothing(random):
    exponent, idle = np.linspace(-5, -1, 40), random.random(40)
    scores = -((exponent + 3) ** 2) + random.normal(0, 0.3, 40)
    assert abs(np.corrcoef(exponent, scores)[0, 1]) < 0.1
    effects = ranked(scores, idle=idle, lr=10**exponent)
    assert [(key, one.verdict) for key, one in effects.items()] == [("lr", CLEAR), ("idle", UNCLEAR)]
    assert effects["lr"].share > 0.8 and effects["idle"].share < 0.05


def test_many_zeros_and_one_huge_score_do_not_hide_a_cliff(random):
    entropy, idle = random.random((2, 30))
    scores = np.where(entropy < 0.3, 1 + random.random(30), 0)
    scores[np.argmax(idle)] = 1e300
    assert verdicts(scores, idle=idle, entropy=entropy) == {"entropy": CLEAR, "idle": UNCLEAR}


def test_a_setting_that_makes_runs_fail_matters(random):
    lr, idle = random.random((2, 30))
    scores = np.where(lr > 0.6, -np.inf, random.random(30))
    assert verdicts(scores, idle=idle, lr=lr) == {"lr": CLEAR, "idle": UNCLEAR}


@pytest.mark.parametrize(
    "values",
    [["adam", "sgd", "lion"], [True, False, None], [None, 0.1, 0.2], ["auto", 1, 2], [[64], [8, 8], []]],
)
def test_values_that_are_not_numbers_are_categories(values, random):
    scores = np.tile([3, 0, 0], 10) + random.normal(0, 0.5, 30)
    assert verdicts(scores, idle=random.random(30), kind=values * 10) == {"kind": CLEAR, "idle": UNCLEAR}


def test_few_runs_are_not_ranked(random):
    assert set(verdicts([1, 2, 3, 4], a=[1, 2, 3, 4], b=[1, 3, 2, 4]).values()) == {TOO_FEW}
    assert verdicts([1, 2, 3, 7, 8, 9], a=[0, 0, 0, 1, 1, 1]) == {"a": TOO_FEW}
    assert verdicts([], a=[]) == {"a": TOO_FEW}
    rare = verdicts(np.arange(40), a=random.random(40), b=[0] * 39 + [1], out=[f"run{n}" for n in range(40)])
    assert rare == {"a": UNCLEAR, "b": TOO_FEW, "out": TOO_FEW}


def test_scores_that_all_agree_show_nothing(random):
    assert verdicts([0.1] * 20, a=random.random(20), b=[0, 1] * 10) == {"a": UNCLEAR, "b": UNCLEAR}
    assert verdicts([-np.inf] * 20, b=[0, 1] * 10) == {"b": UNCLEAR}


def test_small_grids_give_clear_answers_when_the_effect_is_plain(random):
    a, _ = grid(3, 5)
    assert verdicts(4 * (a == 1) + random.normal(size=15), a=a) == {"a": CLEAR}
    a, b = grid(3, 3)
    assert verdicts(5 * a + 4 * b + random.normal(0, 0.3, 9), a=a, b=b) == {"a": CLEAR, "b": CLEAR}
    assert verdicts((a == 1) * (9 + random.normal(size=9)), a=a, b=b) == {"a": CLEAR, "b": TOO_FEW}
    a, b, _ = grid(2, 2, 5)
    assert verdicts(3 * a + random.normal(size=20), a=a, b=b) == {"a": CLEAR, "b": UNCLEAR}


def test_a_stray_run_does_not_spoil_a_grid(random):
    a, _ = grid(3, 5)
    scores = [*(4 * a + random.normal(size=15)), 0]
    assert verdicts(scores, a=[*a.tolist(), 1], steps=[100] * 15 + [1]) == {"a": CLEAR, "steps": TOO_FEW}


def test_seeds_are_no_evidence_when_settings_change_together(random):
    a, b = np.repeat([[1, 2, 3, 4], [2, 4, 1, 3]], 10, axis=1)
    assert verdicts(10 * a + random.normal(size=40), a=a, b=b) == {"a": TOO_FEW, "b": TOO_FEW}


def test_a_weaker_setting_is_tested_on_what_the_stronger_leaves(random):
    a, b, idle = random.random((3, 40))
    effects = ranked(10 * a + 2 * b, idle=idle, b=b, a=a)
    assert [(key, one.verdict) for key, one in effects.items()] == [
        ("a", CLEAR),
        ("b", CLEAR),
        ("idle", UNCLEAR),
    ]


def test_a_setting_that_only_goes_with_a_stronger_one_is_told_apart(random):
    a = random.random(80)
    effects = ranked(a + random.normal(0, 0.05, 80), b=a + random.normal(0, 0.2, 80), a=a)
    assert (effects["a"].verdict, effects["a"].confounded) == (CLEAR, ())
    assert (effects["b"].verdict, effects["b"].follows) == (FOLLOWS, "a")
    assert effects["b"].alone > 0.4 and effects["b"].share < 0.05


def test_settings_that_move_together_cannot_be_told_apart(random):
    a, _ = grid(3, 5)
    effects = ranked(4 * a + random.normal(size=15), envs=2**a, minibatches=64 // 2**a)
    assert [(one.verdict, one.confounded) for one in effects.values()] == [
        (CLEAR, ("minibatches",)),
        (CLEAR, ("envs",)),
    ]
    a = random.random(40)
    first, second = ranked(a + random.normal(0, 0.2, 40), a=a, b=a + random.normal(0, 0.01, 40)).values()
    assert (first.confounded, second.confounded) == ((second.key,), (first.key,))


@pytest.mark.parametrize("design", ["random", "grid", "one at a time"])
@pytest.mark.slow
def test_noise_is_seldom_clear_however_many_settings_there_are(design, random):
    columns = {
        "random": random.random((12, 24)),
        "grid": grid(2, 2, 2, 3)[:3],
        "one at a time": np.repeat(np.eye(7)[1:], 5, axis=1),
    }[design]
    settings = {f"key{place}": column for place, column in enumerate(columns)}
    claims = sum(
        CLEAR in verdicts(random.normal(size=columns.shape[1]), **settings).values() for _ in range(100)
    )
    assert claims <= 9


@pytest.mark.parametrize(
    ("values", "scores", "texts"),
    [
        ([1, 2, 3, 4, 5, 6], [9, 9, 0, 0, 0, 0], ["2 or less", "3 or more"]),
        ([1, 2, 3, 4, 5, 6], [0, 0, 9, 9, 0, 0], ["3 to 4", "2 or less, or 5 or more"]),
        ([1, 2, 3, 4, 5, 6], [9, 9, 5, 0, 0, 0], ["2 or less", "3", "4 or more"]),
        (["a", "b", "c", None], [1, 0, 1, 0], ["a or c", "b or unset"]),
        ([None, 1, 2], [0, 1, 1], ["1 to 2", "unset"]),
        (
            [0.0012345678, 0.0023456789, 0.0023999999, 0.9],
            [1, 1, 0, 0],
            ["0.00235 or less", "0.00239 or more"],
        ),
        ([1, 2], [3, 3], []),
    ],
)
def test_ranges_name_the_values_that_scored_alike(values, scores, texts):
    found = ranges_of(Levels.of(values * 5), np.array(scores * 5, float))
    assert [one.text for one in found] == texts


def test_two_unlucky_neighbours_among_many_values_are_no_range():
    scores = [8, 6, 9, 7, 10, 5, 1, 2, 11, 4, 12, 3]
    found = ranges_of(Levels.of(list(range(12))), np.array(scores, float))
    assert "6 to 7" not in [one.text for one in found]
