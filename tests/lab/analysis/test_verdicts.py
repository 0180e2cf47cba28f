"""Whether a difference is clear, and the seeds that would tell."""

import json
import math
import random
from itertools import combinations

import pytest
from msgspec.structs import replace
from support import record_run

from engines.scores import Objective
from lab.analysis import lineage, seeds, welch
from lab.analysis.compare import Comparison, shortlist
from lab.analysis.welch import Sample
from lab.cli.compare import compare
from lab.errors import LabError
from lab.scheduling import control
from lab.store.catalog import Catalog
from lab.store.labels import Labels


@pytest.fixture(autouse=True)
def no_supervisor(monkeypatch):
    monkeypatch.setattr(control, "wake_supervisor", lambda *_: None)


def config(lab, lr, scores, curves=None, name="toy", first_seed=1, **fields):
    runs = []
    for place, score in enumerate(scores):
        values = enumerate(curves[place] if curves else (), 1)
        rows = [{"step": 10 * step, "time": 2.0 * step, "score": value} for step, value in values]
        state = {"state": "failed"} if score is None else {}
        sets = {"train.lr": lr, "train.seed": first_seed + place}
        runs.append(record_run(lab, name, sets, score, rows, **state, **fields))
        Labels(group="sweep", tags=("all", f"only{place}")).save(runs[-1].dir)
    return runs


def compared(capsys, *names, **flags):
    capsys.readouterr()
    compare(*names, **flags)
    printed = capsys.readouterr().out
    return json.loads(printed) if flags.get("as_json") else printed


@pytest.mark.parametrize(
    ("tail", "freedom", "table"),
    [(0.025, 1, 12.706), (0.025, 10, 2.228), (0.005, 4, 4.604), (0.0005, 30, 3.646), (0.2, 1000, 0.842)],
)
def test_t_matches_its_tables(tail, freedom, table):
    assert welch.t_beyond(tail, freedom) == pytest.approx(table, abs=1e-3)


def test_the_interval_is_that_of_r_for_students_sleep_data():
    a = Sample.of([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])
    b = Sample.of([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4])
    assert welch.interval(a, b) == pytest.approx((-3.3654832, 0.2054832))


def noise(draw, count, mean=0.0, spread=1.0):
    return Sample.of([draw.gauss(mean, spread) for _ in range(count)])


@pytest.mark.parametrize(("counts", "spreads"), [((3,) * 5, (1,) * 5), ((2, 2), (1, 1)), ((5, 8), (3, 1))])
def test_equal_configs_are_called_different_in_at_most_one_sweep_of_twenty(counts, spreads):
    draw, claims, pairs = random.Random(1), 0, math.comb(len(counts), 2)
    for _ in range(600):
        samples = [noise(draw, count, 0, spread) for count, spread in zip(counts, spreads, strict=True)]
        claims += any(welch.excludes_zero(welch.interval(*two, pairs)) for two in combinations(samples, 2))
    assert 0.01 < claims / 600 < 0.065


def test_the_seeds_that_would_tell_do_so_four_times_in_five():
    more, same = welch.seeds_needed(Sample(3, 1.2, 1), Sample(3, 0, 1))
    assert more == same == 9  # power tables give twelve a side
    draw = random.Random(2)
    told = sum(welch.excludes_zero(welch.interval(noise(draw, 12, 1.2), noise(draw, 12))) for _ in range(400))
    assert 0.74 < told / 400 < 0.88
    assert welch.seeds_needed(Sample(3, 0.1, 1), Sample(3, 0, 1)) is None


@pytest.mark.parametrize(
    ("a", "b", "clear"),
    [
        ([900], [1, 2, 3], False),
        ([1, 1], [0, 0], False),
        ([1, 1, 1], [0, 0, 0], False),
        ([1] * 4, [0] * 4, True),
        ([1] * 9, [1] * 9, False),
        ([500, 500], [410, 420, 440, 450, 480, 490], False),
        ([500] * 3, [100, 110, 120], True),
    ],
)
def test_one_seed_or_a_few_that_agree_by_luck_settle_nothing(a, b, clear):
    assert welch.excludes_zero(welch.interval(Sample.of(a), Sample.of(b))) == clear


def test_a_sweep_gets_verdicts_and_a_failed_seed_is_mentioned(lab, capsys):
    lab.script()
    config(lab, 0.1, [1, 2, 3])
    config(lab, 0.2, [21, 22, 23])
    failed = config(lab, 0.3, [18, 19, 20, None])[-1]
    document = lab.json("compare", "sweep")
    verdicts = {(each["a"], each["b"]): each for each in document["verdicts"]}
    assert {pair: each["clear"] for pair, each in verdicts.items()} == {
        (1, 2): False,
        (1, 0): True,
        (2, 0): True,
    }
    half = 3.9608 * math.sqrt(2 / 3)  # Student's t for 4 degrees of freedom, at 5% / 3
    assert verdicts[1, 0]["difference"] == 20
    assert verdicts[1, 0]["interval"] == pytest.approx([20 - half, 20 + half], abs=1e-3)
    assert document["unscored"] == [failed.id]
    text = compared(capsys, "tag:all")
    assert "lr 0.2 leads, and is clearly better than 1 of the other 2." in text
    assert "Its lead over lr 0.3 is 3 [-0.234, 6.23]: about 1 more seed each would tell." in text
    assert (
        "No score from 1 seed: lr 0.3 (failed)." in text
        and "3 + 1 failed" in text
        and "widened for 3 comparisons" in text
    )
    assert "lr 0.3 is clearly better than lr 0.1, by 17 [" in compared(capsys, where="train.lr != 0.2")


def test_lower_is_better_where_that_is_the_goal_and_other_kinds_of_score_stay_apart(lab, capsys):
    lab.script(top='goal = "min"')
    lab.script(name="other")
    runs = config(lab, 0.1, [21, 22]) + config(lab, 0.2, [1, 2])
    assert runs[0].request.objective == Objective("score", "min")
    runs += config(lab, 0.3, [100, 101], name="other")
    for run in (own := config(lab, 0.4, [-50, -51])):
        run.eval["source"] = "self-reported"
        run.save()
    (verdict,) = Comparison(runs + own).verdicts()
    assert (verdict.a, verdict.b, verdict.difference, verdict.clear) == (1, 0, -20, True)
    assert "not comparable" in compared(capsys, "sweep")
    text = compared(capsys, *(run.id for run in runs[:4]))
    assert "lr 0.2 is clearly better than lr 0.1, by 20 [16.96, 23.04]" in text


def test_steps_to_a_score_pass_over_a_spike_and_count_the_seeds_that_got_there(lab, capsys):
    lab.script()
    for run in config(lab, 0.1, [10, 10], [[0, 99, 0, 9, 10, 10], [0, 1, 2, 3, 4, 10]]):
        run.eval["metrics"]["length"] = 30 + run.config()["train"]["seed"]
        run.save()
    config(lab, 0.2, [9, 2], [[0, 9, 9, 9, 9, 9], [0, 1, 2, 2, 2, 9]])
    document = compared(capsys, "sweep", as_json=True)
    assert document["secondary"] == {"length": [31.5, None]}
    assert document["reach"] == {
        "metric": "score",
        "score": 8,
        "groups": [
            {"reached": 2, "seeds": 2, "steps": 50, "seconds": 10},
            {"reached": 1, "seeds": 2, "steps": 20, "seconds": 4},
        ],
    }
    text = " ".join(lab("compare", "sweep", "--reach", 9.5, "--against", "time").stdout.split())
    assert "time to 9.5 0:11 (2 of 2) 0 of 2" in text and " 10s " in text and "lr 0.2 (2 seeds)" in text
    with pytest.raises(LabError, match="nan is not a score"):
        compare("sweep", reach=math.nan)


def test_more_seeds_are_fresh_join_their_config_and_are_queued_once(lab, capsys):
    lab.script()
    runs = config(lab, 0.1, [1, 2]) + config(lab, 0.2, [3, 4])
    record_run(lab, sets={"train.lr": 0.1, "train.seed": 4}, state="failed")
    (verdict,) = compared(capsys, "sweep", as_json=True)["verdicts"]
    assert verdict["more_seeds"] == [2, 2]
    queued = [lab.run(each) for each in compared(capsys, "sweep", more_seeds=True, as_json=True)["queued"]]
    settings = [(run.config()["train"]["lr"], run.config()["train"]["seed"]) for run in queued]
    assert settings == [(0.2, 3), (0.2, 5), (0.1, 3), (0.1, 5)]
    assert {(run.group, run.labels.tags, run.why) for run in queued} == {
        ("sweep", ("all",), "More seeds, to tell apart: lr 0.2; lr 0.1")
    }
    assert [len(group["runs"]) for group in compared(capsys, "sweep", as_json=True)["groups"]] == [4, 4]
    assert "4 seeds under way may tell" in compared(capsys, "sweep")
    for names in (["sweep"], [run.id for run in runs]):
        assert "are queued or running already" in compared(capsys, *names, more_seeds=True)
    assert len(lab.runs()) == 9


def test_more_seeds_are_refused_once_the_code_has_changed(lab):
    lab.script()
    config(lab, 0.1, [1])
    config(lab, 0.2, [3])
    lab.script("print('changed')")
    with pytest.raises(LabError, match=r"the code has changed since lr 0\.2 ran"):
        compare("sweep", more_seeds=True)
    assert len(lab.runs()) == 2


def test_a_shortlist_keeps_configs_whole_and_allows_for_the_rest(lab):
    lab.script()
    runs = config(lab, 0.1, [9, -9]) + config(lab, 0.2, [5, 6]) + config(lab, 0.3, [8, 1])
    trainings = {run.id: seeds.training_of([run], seeds.with_history([run])) for run in runs}
    kept, left_out = shortlist(Catalog(lab.workspace).entries, trainings, 3)
    assert [entry.id for entry in kept] == [run.id for run in runs[2:]]
    assert Comparison(runs[2:], left_out).comparisons == Comparison(runs).comparisons == 3


def test_ancestry_follows_clones_warm_starts_and_resumes(lab):
    lab.script()
    runs = [record_run(lab, sets={"train.lr": 0.1}, score=1)]
    for step, finishing, changes in ((None, False, {"train.lr": (0.1, 0.2)}), (7, False, {}), (9, True, {})):
        earlier = runs[-1]
        request = replace(earlier.request, parent=earlier.id, finishing=finishing, changes=changes)
        resume = {
            "run": earlier.id,
            "checkpoint": "c",
            "step": step,
            "score": "",
            "restores": [],
            "loses": {},
        }
        runs.append(record_run(lab, score=len(runs) + 1, request=request, resume=step and resume))
    ids = [run.id[5:] for run in runs]
    assert lineage.describe_ancestry(runs[-1]) == [
        f"{ids[3]}  score 4",
        f"  finishes {ids[2]} at step 9",
        f"{ids[2]}  score 3",
        f"  warm-started from {ids[1]} at step 7",
        f"{ids[1]}  score 2",
        f"  cloned from {ids[0]}: lr 0.1 \u2192 0.2",
        f"{ids[0]}  score 1",
        "  from the baseline toy: lr 0.01 \u2192 0.1",
    ]
    runs[1].dir.rename(lab.folder / "gone")
    assert lineage.describe_ancestry(runs[-1])[3:] == [f"  warm-started from {ids[1]} (removed) at step 7"]


@pytest.mark.slow
def test_more_seeds_really_train_and_settle_the_comparison(lab):
    lab.script("import sys\nprint('{\"score\": %f}' % (100 * float(sys.argv[1]) + int(sys.argv[4]) / 10))")
    lab("run", "toy", "--headless", "--name", "lr", "--grid", "train.lr=0.1,0.2")
    before = lab.json("compare", "lr", "--more-seeds")
    assert not before["verdicts"][0]["clear"] and len(before["queued"]) == 4
    lab("wait", *before["queued"])
    (verdict,) = lab.json("compare", "lr")["verdicts"]
    assert verdict["clear"] and verdict["difference"] == pytest.approx(10)
