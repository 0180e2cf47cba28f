import json
import math

import pytest

from engines.checkpoints import Checkpoint, CheckpointError, CheckpointStore, best_and_last
from engines.scores import Objective, summarise, t_critical


@pytest.mark.parametrize(
    ("freedom", "table"), [(1, 12.706), (2, 4.303), (4, 2.776), (30, 2.042), (1e5, 1.960)]
)
def test_t_matches_the_tables(freedom, table):
    assert t_critical(freedom) == pytest.approx(table, abs=2e-3)


def test_intervals_match_worked_values():
    intervals = summarise({"won": [1.0] * 10, "reward": [1.0, 2.0, 3.0], "once": [1.0]}, 10)["intervals"]
    assert intervals == {
        "won": pytest.approx([0.7225, 1], abs=1e-3),
        "reward": pytest.approx([-0.484, 4.484], abs=1e-3),
    }


def test_rank_breaks_ties_and_refuses_nan():
    objective = Objective("success", tie_breaker="reward")
    assert objective.rank({"success": 1, "reward": 2}) > objective.rank({"success": 1, "reward": 1})
    fewest = Objective("crashes", "min", "reward")
    assert fewest.rank({"crashes": 0, "reward": 2}) > fewest.rank({"crashes": 0, "reward": 1})
    assert objective.rank({"success": math.nan}) is None


def store_with(folder, strategy):
    store = CheckpointStore(folder, {"autopilot": {"save_strategy": strategy}}, Objective("score"))
    for step, evaluation in enumerate([{"score": 1}, {"score": 3}, {"score": math.nan}, {}], 1):
        store.save(step, {".pt": lambda path: path.write_text("weights")}, ("weights",), evaluation)
    return store


@pytest.mark.parametrize(
    ("strategy", "steps", "best"), [("best", [2, 4], 2), ("latest", [4], None), ("all", [1, 2, 3, 4], 2)]
)
def test_the_save_strategy_decides_what_stays(tmp_path, strategy, steps, best):
    store_with(tmp_path, strategy)
    assert [Checkpoint.read(path).step for path in sorted(tmp_path.glob("*.pt"))] == steps
    assert [path and Checkpoint.read(path).step for path in best_and_last(tmp_path)] == [best, 4]


def test_a_failed_write_leaves_the_last_checkpoint(tmp_path):
    def fail(path):
        path.write_text("half")
        raise OSError("disk full")

    store = store_with(tmp_path, "latest")
    before = sorted(tmp_path.iterdir())
    with pytest.raises(OSError, match="disk full"):
        store.save(5, {".pt": fail}, ("weights",), {})
    assert sorted(tmp_path.iterdir()) == before


def test_a_newer_format_is_refused(tmp_path):
    last = store_with(tmp_path, "latest").last
    last.companion(".manifest.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(CheckpointError, match="upgrade"):
        Checkpoint.read(last.path)
