"""`--for`, on a clock of our own."""

import pytest

from engines import sizing
from engines.sizing import Sizer, Sizes


def run_for(monkeypatch, seconds, sizes, step_seconds, evaluation_seconds=0.0):
    """The step at which it was sized, its size, and the time at which it was scored."""
    clock = [0.0]
    monkeypatch.setattr(sizing.time, "monotonic", lambda: clock[0])
    sizer, step, total = Sizer(seconds, lambda last: (last // 1000 + 1) * 1000, 10, 50), 0, None
    while total is None or step < total:
        if total is None and (total := sizer.size(step, sizes, 3, evaluation_seconds / 10)):
            sized_at = step
        step += sizes.unit
        clock[0] += sizes.unit * step_seconds(step)
        if step % 1000 == 0 or step == total:
            clock[0] += evaluation_seconds
            sizer.evaluated(evaluation_seconds)
    return sized_at, total, clock[0] + 3 + 5 * evaluation_seconds


@pytest.mark.parametrize("steady_share", [0, 0.5])
def test_it_ends_in_time_despite_a_fast_warm_up_and_slow_evaluations(monkeypatch, steady_share):
    sizes = Sizes(1, 10**9, 8, steady_share)
    sized_at, total, ended = run_for(monkeypatch, 300, sizes, lambda step: 1e-4 if step < 3000 else 5e-3, 2.0)
    assert ended == pytest.approx(300, abs=3) and total % 8 == 0
    assert sized_at < total * max(steady_share, 0.2)


def test_the_score_gets_its_time_though_no_evaluation_has_been_timed(monkeypatch):
    _, total, ended = run_for(monkeypatch, 120, Sizes(1, 10**9, 8, 0.5), lambda _: 0.1, 10.0)
    assert total < 1000 and ended == pytest.approx(120, abs=3)


def test_a_size_stays_within_what_the_trainer_takes(monkeypatch):
    assert run_for(monkeypatch, 1, Sizes(5001, 10**9, 8), lambda _: 1e-2)[1] == 5008
    sized_at, total, _ = run_for(monkeypatch, 3600, Sizes(1, 9001, 8, 0.5), lambda _: 1e-3)
    assert sized_at <= total == 9000
