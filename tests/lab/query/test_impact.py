import math

import pytest
from msgspec.structs import replace

from lab.query.impact import Impact
from lab.query.rows import Rows
from lab.store.catalog import Catalog
from tests.support import record_run

RATES = (0.001, 0.01, 0.1)


def record_sweep(lab, top="", seeds=4):
    """The middle rate scores highest, and the highest rate has the highest loss."""
    lab.script(top=top)
    runs = []
    for lr, score in zip(RATES, (10, 50, 0), strict=True):
        for seed in range(seeds):
            sets = {"train.lr": lr, "train.seed": seed}
            runs.append(record_run(lab, sets=sets, score=score + seed, rows=[{"step": 3, "loss": lr * 100}]))
    return runs


def impact_of(lab, **options):
    return Impact(list(Rows(Catalog(lab.workspace)).values()), **options)


def test_the_command_prints_the_ranking_the_lesson_and_the_plot(lab):
    runs = record_sweep(lab)
    text = lab("impact").stdout
    assert (
        "With lr 0.01, the median score is 51.5 over 4 runs; with 0.001, 11.5 over 4; with 0.1, 1.5 over 4"
        in text
    )
    assert "12 runs of toy" in text and "clear" in text and "score by lr (log)" in text
    assert text.splitlines()[-1].split() == ["0.001", "0.01", "0.1"]
    assert "score by lr  " in lab("impact", "--linear").stdout

    document = lab.json("impact", "--key", "seed")
    [setting] = document["settings"]
    assert (setting["key"], setting["clear"]) == ("train.lr", True) and setting["share"] > 0.8
    assert setting["ranges"][0] == {"values": "0.01", "runs": 4, "failed": 0, "median": 51.5, "mean": 51.5}
    assert document["points"][5] == {"run_id": runs[5].id, "x": 1, "y": 51, "failed": False}

    few = lab.json("impact", "--where", "seed == 0", "--metric", "loss")
    assert (few["runs"], few["metric"], few["goal"]) == (3, "metrics.loss", "min")
    assert (few["settings"][0]["verdict"], few["settings"][0]["share"]) == ("too few", None)
    assert few["lesson"].startswith("Too few runs to tell whether lr matters")


@pytest.mark.slow
def test_the_command_keeps_to_one_task_and_says_what_is_wrong(lab):
    assert "no training run yet" in lab("impact", code=2).stderr
    first, second = (record_run(lab, lab.script(name=name), score=1) for name in ("toy", "other"))
    done = lab("impact")
    assert "1 run of other" in done.stdout and "too few" in done.stdout and "--task" in done.stderr
    assert lab.json("impact", "--task", "toy")["task"] == first.task
    assert "different tasks" in lab("impact", first.id, second.id, code=2).stderr
    assert "train.lr is no metric" in lab("impact", "--metric", "train.lr", code=2).stderr
    assert "called lrr" in lab("impact", "--key", "lrr", code=2).stderr


def test_the_lowest_score_is_best_where_that_is_the_goal(lab):
    runs = record_sweep(lab, top='goal = "min"')
    impact = impact_of(lab)
    assert impact.rows[impact.best].id == runs[8].id
    assert impact.lesson("train.lr").startswith("With lr 0.1, the median score is 1.5 over 4 runs")


def test_failures_rank_last_and_the_unscored_are_counted(lab):
    lab.script()
    for seed in range(5):
        record_run(lab, sets={"train.lr": 0.01, "train.seed": seed}, score=-seed)
        rows = [{"step": 1, "loss": math.nan if seed else 7.0}]
        record_run(lab, sets={"train.lr": 1.0, "train.seed": seed}, state="failed", rows=rows)
    record_run(lab, sets={"train.lr": 0.5}, state="lost")
    impact = impact_of(lab)
    assert impact.lesson("train.lr") == (
        "With lr 0.01, the median score is -2 over 5 runs; with 1, all 5 runs failed."
    )
    assert impact.notes() == ["5 failed, ranked last", "1 unscored"]
    # A loss from the middle of a run that failed is no result, but one that diverged is.
    assert impact_of(lab, metric="loss").notes() == ["4 failed, ranked last", "7 without a last value"]


def test_a_repeated_seed_and_a_resumed_run_are_no_further_evidence(lab):
    lab.script()
    for lr in (0.01, 0.1):
        for _ in range(5):
            record_run(lab, sets={"train.lr": lr}, score=lr)
    stopped = record_run(lab, sets={"train.seed": 9}, score=5, state="stopped")
    request = replace(stopped.request, parent=stopped.id, finishing=True)
    origin = {"run": stopped.id, "checkpoint": "c", "step": 1, "score": "", "restores": [], "loses": {}}
    record_run(lab, sets={"train.seed": 9}, score=6, request=request, resume=origin)
    impact = impact_of(lab)
    assert impact.notes() == ["8 repeating a seed", "1 joined to a resume"]
    assert impact.effect("train.lr").verdict == "too few"


@pytest.mark.parametrize(
    ("score", "lesson"), [(0, "Every run has a score of 0."), (None, "No run has a score yet.")]
)
def test_runs_without_a_difference_teach_nothing(lab, score, lesson):
    lab.script()
    for lr in RATES:
        record_run(lab, sets={"train.lr": lr}, score=score)
    assert impact_of(lab).lesson("train.lr") == lesson


def test_noise_gets_no_lesson(lab):
    lab.script()
    for place, score in enumerate([4, 9, 1, 6, 8, 2, 7, 0, 5, 3]):
        record_run(lab, sets={"train.lr": (place + 1) / 100}, score=score)
    impact = impact_of(lab)
    assert impact.lesson("train.lr") == "No setting has a clear effect in 10 runs; more runs may tell."
    assert impact.outcomes("train.lr") == []


def test_scores_of_different_kinds_get_a_warning(lab):
    lab.script()
    record_run(lab, score=1)
    assert impact_of(lab).warning() is None
    record_run(lab, eval={"episodes": 1, "metrics": {"score": 2}, "intervals": {}, "source": "self-reported"})
    assert impact_of(lab).warning() == "Scores of different kinds: 1 evaluation, 1 self-reported."
