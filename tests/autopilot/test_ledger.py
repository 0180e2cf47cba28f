"""The rules of a campaign, with the real proposer and test and made-up scores."""

import itertools
import math
import random

import pytest

from autopilot.budget import Budget
from autopilot.confirmation import Confirmation
from autopilot.curves import should_prune
from autopilot.ledger import (
    BASELINE,
    CONTROL,
    FINALIST,
    MODE,
    SEARCH,
    SEED,
    SOURCE,
    STEPS,
    Ledger,
    Trial,
)
from autopilot.proposers.space import search_space
from autopilot.proposers.strategy import EarlierRun, Search
from autopilot.sequential import Difference
from engines.settings import Key

RATE = {"train.lr": Key("train.lr", float, search=(1e-5, 1.0), log=True)}
CHOICE = {"train.x": Key("train.x", str, choices=tuple("abcdefgh"), search=tuple("abcdefgh"))}


def play(ledger, propose, score):
    ledger.trials.append(Trial(BASELINE, {}, ""))
    while ledger.pending:
        for trial in ledger.pending:
            trial.state, trial.run_id, trial.score = "finished", str(id(trial)), score(trial)
            trial.rank = None if trial.score is None else [ledger.sign * trial.score]
        if ledger.searching:
            ledger.trials.append(propose(Budget(ledger)))
        else:
            Confirmation(ledger).advance()
    return Confirmation(ledger).verdict()


def always(changes):
    return lambda _: Trial(SEARCH, dict(changes), "")


def test_welch_matches_a_worked_example():
    gain = Difference.of([5, 6, 7, 8, 9], [1, 2, 3, 4, 5]).interval()
    assert gain == pytest.approx((4, 4 - 2.306, 4 + 2.306), abs=1e-3)
    assert Difference.of([1, 1], [1, 1]).interval() == (0, 0, 0)


def test_a_lucky_search_score_never_enters_the_test():
    noise = itertools.cycle([0.0, 0.0, 1.0, 1.0])
    ledger = Ledger(12, 5, 0)
    verdict = play(ledger, always({"a": 1}), lambda trial: 1e6 if trial.role == SEARCH else next(noise))
    assert (verdict.improved, verdict.champion.changes) == (False, {})
    assert max(verdict.finalist.scores) == 1
    assert [len(arm.scores) for arm in (verdict.finalist, verdict.baseline)] == [5, 5]
    assert len({trial.changes[SEED] for trial in ledger.trials[2:]}) == 10


@pytest.mark.parametrize(("sign", "improved"), [(1, True), (-1, False)])
def test_the_test_is_one_sided(sign, improved):
    verdict = play(
        Ledger(12, 5, 0, sign),
        always({"a": 1}),
        lambda trial: trial.changes.get("a", 0) + random.random() / 9,
    )
    assert verdict.improved is improved


@pytest.mark.parametrize("changes", [{SEED: 7}, {STEPS: 10**9}, {MODE: "continue", SOURCE: "best"}])
def test_a_seed_more_steps_or_a_head_start_alone_is_never_an_improvement(changes):
    ledger = Ledger(13, 5, 0)
    verdict = play(ledger, always(changes), lambda trial: float(len(trial.changes)))
    assert not verdict.improved
    assert len(ledger.trials) == 3


def test_both_arms_share_steps_and_a_pinned_parent():
    def warm(_):
        return Trial(
            SEARCH, {"a": 1, STEPS: 99, MODE: "continue", SOURCE: "latest"}, "", parent_checkpoint="/p.pt"
        )

    ledger = Ledger(12, 5, 0)
    play(ledger, warm, lambda _: 1.0)
    assert {(t.role, t.changes[STEPS], t.changes[SOURCE], t.changes.get("a")) for t in ledger.trials[2:]} == {
        (FINALIST, 99, "/p.pt", 1),
        (CONTROL, 99, "/p.pt", None),
    }


@pytest.mark.parametrize(("runs", "confirm"), [(11, 5), (20, 0)])
def test_without_a_test_the_leader_is_unconfirmed(runs, confirm):
    ledger = Ledger(runs, confirm, 0)
    verdict = play(ledger, always({"a": 1}), lambda trial: float(len(trial.changes)))
    assert (verdict.improved, verdict.champion.changes, len(ledger.trials)) == (False, {"a": 1}, runs)
    assert verdict.summary.startswith("unconfirmed")


def test_a_finalist_that_fails_once_is_not_confirmed():
    scores = iter([0, 9, None, *[0, 9] * 5])
    verdict = play(Ledger(12, 5, 0), always({"a": 1}), lambda _: next(scores))
    assert (verdict.improved, verdict.champion.changes) == (False, {})


@pytest.mark.parametrize("gain", [-9, 9])
@pytest.mark.parametrize(("finalist", "control"), [*itertools.product((0, 1, 5), repeat=2)][1:])
def test_with_a_score_missing_from_the_test_the_champion_is_the_baseline(finalist, control, gain):
    scores = {
        BASELINE: [1],
        SEARCH: [100],
        FINALIST: [None] * finalist + [2 + gain] * 5,
        CONTROL: [None] * control + [2] * 5,
    }
    verdict = play(Ledger(12, 5, 0), always({"a": 1}), lambda trial: scores[trial.role].pop(0))
    assert (verdict.improved, verdict.gain, verdict.champion.changes) == (False, None, {})
    # The search's score of the baseline never stands in for the test's.
    assert (verdict.baseline.mean, verdict.champion.mean) == ((None, 1) if control == 5 else (2, 2))
    for label, arm, missing in (
        ("finalist", verdict.finalist, finalist),
        ("baseline", verdict.baseline, control),
    ):
        assert arm.document()["missing"] == missing
        assert (f"{missing} of the {label}'s 5 runs" in verdict.summary) == bool(missing)


def test_a_test_that_was_cut_short_crowns_no_finalist():
    ledger = Ledger(12, 5, 0)
    play(ledger, always({"a": 1}), lambda trial: {SEARCH: 100, FINALIST: -9}.get(trial.role, 1))
    ledger.trials[6:] = [Trial(trial.role, trial.changes, "") for trial in ledger.trials[6:]]
    verdict = Confirmation(ledger).verdict()
    assert verdict.summary == "unconfirmed: only 4 of the test's 10 runs ended"
    assert (verdict.champion.changes, verdict.finalist.mean, ledger.leader().mean) == ({}, -9, 100)


def test_a_setting_does_not_lead_on_the_one_seed_that_survived():
    changes = iter([{"a": 1}, {"a": 2}, {"a": 1, SEED: 7}, {"a": 1, SEED: 8}])
    scores = iter([0, 10, 9, None, None])
    ledger = Ledger(5, 0, 0)
    play(ledger, lambda _: Trial(SEARCH, next(changes), ""), lambda _: next(scores))
    assert [(arm.mean, arm.missing) for arm in ledger.ranked_arms()] == [(9, 0), (10, 2), (0, 0)]


@pytest.mark.parametrize("log", [False, True])
def test_a_narrow_range_is_searched_in_short_but_distinct_values(log):
    search = Search({"g": Key("g", float, search=(0.999, 0.9999), log=log)}, {"g": 0.99})
    values = {search.propose(Budget(Ledger(30, 5, seed))).changes["g"] for seed in range(8)}
    assert len(values) > 5
    assert all(len(repr(value)) <= 8 for value in values)


def test_neither_the_same_seed_again_nor_a_longer_run_is_pooled():
    verdict = play(Ledger(4, 0, 0), always({STEPS: 99}), lambda trial: trial.changes.get(STEPS, 1.0))
    assert (verdict.baseline.changes, verdict.baseline.scores) == ({}, [1])
    assert (verdict.champion.scores, verdict.champion.interval, verdict.improved) == ([99], None, False)


def test_search_closes_in_on_an_optimum_and_repeats_with_its_seed():
    def campaign():
        ledger, search = Ledger(30, 5, 1), Search(RATE, {"train.lr": 1e-5})
        play(ledger, search.propose, lambda trial: -abs(math.log10(trial.changes.get("train.lr", 1e-5)) + 2))
        return ledger

    ledger = campaign()
    assert 0.005 < Confirmation(ledger).verdict().champion.changes["train.lr"] < 0.02
    assert Confirmation(ledger).verdict().improved
    assert all(set(trial.changes) - {SEED} == {"train.lr"} and trial.reason for trial in ledger.searched[1:])
    assert [trial.changes for trial in campaign().trials] == [trial.changes for trial in ledger.trials]


def test_a_small_space_is_covered_before_anything_is_repeated():
    ledger = Ledger(30, 5, 0)
    verdict = play(
        ledger, Search(CHOICE, {"train.x": "a"}).propose, lambda t: float(t.changes.get("train.x") == "f")
    )
    assert sorted(trial.changes["train.x"] for trial in ledger.trials[1:8]) == list("bcdefgh")
    assert verdict.champion.changes == {"train.x": "f"}


def test_search_starts_from_the_tasks_earlier_runs():
    earlier = [EarlierRun(f"run{n}", {"train.lr": 10.0**-n}, [-abs(n - 3)], True) for n in range(6)]
    ledger = Ledger(30, 5, 0, trials=[Trial(BASELINE, {}, "")])
    search = Search(RATE, {"train.lr": 0.5}, earlier)
    ledger.trials.append(search.propose(Budget(ledger)))
    assert (ledger.trials[1].changes, "run3" in ledger.trials[1].reason) == ({"train.lr": 1e-3}, True)
    assert "best of 6 results" in search.propose(Budget(ledger)).reason


def test_the_default_space_leaves_seed_steps_device_and_topology_alone(lab):
    names = set(search_space(lab.resolve("drone_quick").keys))
    assert {"train.learning_rate", "train.ent_coef"} <= names
    assert not names & {SEED, STEPS, "train.device", "train.threads", "train.bptt_horizon"}
    assert all(name.startswith("train.") for name in names)


def test_only_a_run_far_behind_after_half_way_is_hopeless():
    good = [[(25, 0.2), (50, 0.8), (100, 1.0)]] * 3
    assert should_prune([(25, 0), (50, 0.1)], 100, good)
    assert not should_prune([(25, 0)], 100, good)
    assert not should_prune([(25, 0.1), (50, 0.7)], 100, good)
    assert not should_prune([(25, 0), (50, 0.1)], 100, good[:2])
