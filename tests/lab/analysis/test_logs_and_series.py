"""Logs, series and charts, beneath the cockpit."""

import math

import numpy as np
import pytest
from support import record_run

from lab.analysis.bands import Band
from lab.analysis.braille_chart import NON_FINITE_MARK, View, plot
from lab.analysis.series import COUNT, MAX_BUCKETS, TOTAL, Metrics, Series
from lab.system.log_reader import LogFile


def opened(tmp_path, data):
    (tmp_path / "log").write_bytes(data)
    log = LogFile(tmp_path / "log")
    log.refresh()
    return log


def texts(log, count=50):
    return [row.text for row in log.rows_before(log.size, count)]


def test_a_hundred_thousand_bar_updates_are_one_row(tmp_path):
    bar = b"".join(b"\r%d of 100000" % number for number in range(100_001))
    assert texts(opened(tmp_path, b"before\r\n" + bar + b"\r\nafter")) == [
        "before",
        "100000 of 100000",
        "after",
    ]


def test_a_dashboard_shows_its_newest_frame_and_keeps_what_came_between(tmp_path):
    def frame(number):
        return f"\x1b[0;0H\u256d\u2500\u256e\n\u2502 steps {number} \u2502\n\u2570\u2500\u256f\n\n"

    log = opened(tmp_path, f"start\n{frame(1)}{frame(2)}a warning\n{frame(3)}{frame(4)}done\n".encode())
    shown = [text for text in texts(log) if "\u2500" not in text and "earlier frames" not in text and text]
    assert shown == ["start", "a warning", "\u2502 steps 4 \u2502", "done"]
    forwards = [log.row_from(0)]
    while later := log.row_from(forwards[-1].end):
        forwards.append(later)
    assert [row.text for row in forwards] == texts(log)


@pytest.mark.parametrize("backwards", [True, False])
def test_a_word_is_found_across_block_borders(tmp_path, backwards):
    for before in (2**19 - 3, 2**19, 10):
        log = opened(tmp_path, b"." * before + b"NeEdLe" + b"." * (2**20 - before - 6))
        assert log.find(["needle"], log.size if backwards else 0, backwards, lambda: False) == before


def series_of(values, pieces=37):
    series = Series()
    for part in np.array_split(np.arange(len(values)), min(pieces, len(values))):
        series.extend(part.tolist(), [values[index] for index in part])
    return series


def test_thinning_is_bounded_and_loses_no_row():
    buckets = series_of(list(range(100_000))).buckets
    assert MAX_BUCKETS / 2 <= buckets.shape[1] <= MAX_BUCKETS
    assert (buckets[COUNT].sum(), buckets[TOTAL].sum()) == (100_000, sum(range(100_000)))
    assert set(buckets[COUNT, :-1]) == {8}


@pytest.mark.parametrize("width", [20, 61, 200])
def test_one_spike_and_one_nan_among_many_points_stay_visible(width):
    values = [0.0] * 100_000
    values[31_337], values[70_000], values[70_001] = 500.0, "nan", "inf"
    top_row = plot([series_of(values).buckets], width, 10, View()).lines[0]
    assert top_row[0][0].strip().startswith("500")
    assert [pen for text, pen in top_row[1:] if text.strip()] == [0, NON_FINITE_MARK]


@pytest.mark.parametrize(
    "values", [[math.nan], [3.0], [1e290, 1e290], [0.0, 0.0], [-1.0, -2.0], [1e299, -1e299, 1e-300]]
)
@pytest.mark.parametrize("view", [View(), View(0.25, True, (0.5, 0.501), 0.5)])
def test_awkward_series_still_draw(values, view):
    series = series_of(values)
    curves = [series.buckets, Band([series, series], finished=True).buckets]
    for drawn in (plot(curves[:1], 40, 8, view), plot(curves, 40, 8, view, banded=[1])):
        assert [sum(len(text) for text, _ in line) for line in drawn.lines] == [40] * 8


def read_all(metrics):
    while metrics.read_more():
        pass
    return metrics


def test_metrics_read_only_whole_new_rows(tmp_path):
    path = tmp_path / "metrics.jsonl"
    path.write_text('{"step": 1, "a": 1}\njunk\n{"step": 2, "a": 2, "b": 5}\n{"step": 3, "a"')
    metrics = read_all(Metrics(tmp_path))
    assert {name: series.last for name, series in metrics.series.items()} == {"a": 2, "b": 5}
    with path.open("a") as file:
        file.write(": 3}\n")
    assert read_all(metrics).series["a"].buckets[TOTAL].tolist() == [1, 2, 3]


def test_compare_groups_seeds_and_lists_what_differs(lab):
    lab.script()
    settings = [(0.1, 1, 1.0), (0.1, 2, 2.0), (0.1, 3, 3.0), (0.2, 1, 9.0)]
    runs = [
        record_run(
            lab, sets={"train.lr": lr, "train.seed": seed}, score=score, rows=[{"step": 1, "score": score}]
        ).id
        for lr, seed, score in settings
    ]
    report = lab.json("compare", *runs)
    assert set(report["differences"]) == {"train.lr", "train.seed"}
    assert report["groups"][0] == {
        "runs": runs[:3],
        "mean": 2,
        "interval": pytest.approx([-0.484, 4.484], abs=1e-3),
    }
    printed = lab("compare", *runs).stdout
    assert "2 [-0.484, 4.48]" in printed
    assert "8\u2524" in printed and "lr 0.1 (3 seeds)" in printed
