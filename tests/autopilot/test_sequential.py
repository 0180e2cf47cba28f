"""The test that adds seeds until its answer is clear."""

import math
import random
from statistics import NormalDist, fmean

import pytest

from autopilot.confirmation import Confirmation
from autopilot.ledger import BASELINE, CONTROL, FINALIST, SEARCH, SEED, STEPS, Ledger, Trial
from autopilot.sequential import RISK, next_stage


def played(result, most=10, confirm=None, at_once=1, changes=(("a", 1),), **fields):
    """`result` fills in a trial of the test."""
    found = Trial(SEARCH, dict(changes), "", state="finished", score=1.0, rank=[1.0])
    ledger = Ledger(4 * most, confirm, 0, trials=[Trial(BASELINE, {}, "", state="finished"), found], **fields)
    Confirmation(ledger).advance(at_once=at_once)
    while pending := ledger.pending:
        for trial in pending:
            result(trial)
            trial.state, trial.rank = "finished", None if trial.score is None else [trial.score]
        Confirmation(ledger).advance(at_once=at_once)
    return ledger, Confirmation(ledger).verdict()


def gaussian(gain, chance, spread=1):
    def result(trial):
        trial.score = chance.gauss(gain, spread) if trial.role == FINALIST else chance.gauss(0, 1)

    return result


def stages(most, at_once=1):
    found = []
    while stage := next_stage(found, most, at_once):
        found.append(stage)
    return found


@pytest.mark.parametrize(("most", "at_once"), [(5, 1), (10, 1), (20, 1), (20, 16)])
def test_the_stages_together_spend_the_risk_of_one_test(most, at_once):
    chance, planned, walks = random.Random(0), stages(most, at_once), 40_000
    bounds = [-NormalDist().inv_cdf(stage.level) * math.sqrt(stage.seeds) for stage in planned]
    passed = 0
    for _ in range(walks):
        total = done = 0
        for stage, bound in zip(planned, bounds, strict=True):
            total, done = total + chance.gauss(0, math.sqrt(stage.seeds - done)), stage.seeds
            if total > bound:
                passed += 1
                break
    assert passed / walks == pytest.approx(RISK, abs=0.0025)


def test_a_stage_fills_the_machine_and_the_last_takes_every_seed():
    assert [stage.seeds for stage in stages(10)] == [4, 6, 8, 10]
    assert [stage.seeds for stage in stages(20, at_once=16)] == [8, 16, 20]
    assert stages(3) == []


def test_time_that_runs_short_lowers_the_most_seeds_and_nothing_raises_it():
    first = next_stage([], 20, 1)
    second = next_stage([first], 8, 1)
    assert (second.most, next_stage([first, second], 20, 1).most) == (8, 8)


@pytest.mark.parametrize("spread", [1, 4])
def test_no_gain_is_seldom_confirmed_and_soon_given_up(spread):
    chance = random.Random(1)
    results = [played(gaussian(0, chance, spread)) for _ in range(600)]
    assert fmean(verdict.improved for _, verdict in results) < 0.04
    assert fmean(len(verdict.finalist.scores) for _, verdict in results) < 6.5


def test_it_confirms_more_real_gains_than_five_seeds_do():
    chance = random.Random(2)
    sequential, fixed = (
        fmean(played(gaussian(1.5, chance), confirm=confirm)[1].improved for _ in range(300))
        for confirm in (None, 5)
    )
    assert sequential > 0.75 and fixed < 0.65


@pytest.mark.parametrize(("gain", "improved"), [(50, True), (-50, False)])
def test_a_plain_answer_takes_only_the_first_stage(gain, improved):
    ledger, verdict = played(gaussian(gain, random.Random(0)))
    assert (verdict.improved, len(ledger.trials) - 2) == (improved, 8)
    assert "after 4 of at most 10 seeds" in verdict.method


def test_the_interval_excludes_zero_just_when_the_gain_is_confirmed():
    chance = random.Random(3)
    verdicts = [played(gaussian(1, chance))[1] for _ in range(60)]
    assert {(verdict.improved, verdict.gain[1] > 0) for verdict in verdicts} == {(True, True), (False, False)}


def test_a_number_of_seeds_is_tested_once_however_plain_the_answer():
    ledger, verdict = played(gaussian(50, random.Random(0)), confirm=7)
    assert (len(verdict.finalist.scores), len(verdict.baseline.scores), ledger.stages) == (7, 7, [])


def test_a_run_without_a_score_ends_it():
    scores = iter([9, 0, None, 0, 9, 0, 9, 0])
    _, verdict = played(lambda trial: setattr(trial, "score", next(scores)))
    assert verdict.summary == "not confirmed: 1 of the finalist's 4 runs has no score"


def test_starting_over_keeps_the_first_stages_seeds():
    ledger, _ = played(gaussian(1, random.Random(5)))
    seeds = [trial.changes[SEED] for trial in ledger.trials[2:]]
    Confirmation(ledger).reset()
    assert len(seeds) > 8 and [trial.changes[SEED] for trial in ledger.pending] == seeds[:8]


def racing(finalist, control, seconds=100):
    chance = random.Random(0)

    def result(trial):
        reached = finalist if trial.role == FINALIST else control
        trial.score, trial.reached = 1.0, reached and chance.gauss(reached, 1)
        trial.seconds = seconds if trial.role == FINALIST else 100

    return result


@pytest.mark.parametrize(
    ("finalist", "control", "improved"),
    [(20, 60, True), (60, 20, False), (90, None, True), (None, 90, False), (None, None, False)],
)
def test_with_a_target_the_sooner_wins(finalist, control, improved):
    assert played(racing(finalist, control), target=1.0)[1].improved is improved


def test_a_gain_in_time_is_in_seconds():
    assert played(racing(20, 60), target=1.0)[1].gain[0] == pytest.approx(-40, abs=2)


def test_missing_the_target_quickly_is_no_gain():
    ledger, verdict = played(racing(None, None, seconds=1), target=1.0, changes={"a": 1, STEPS: 10})
    assert not verdict.improved
    assert not any(STEPS in trial.changes for trial in ledger.trials if trial.role == CONTROL)


def test_a_number_of_seeds_that_there_is_no_time_for_leaves_the_leader_standing():
    found = Trial(SEARCH, {"a": 1}, "", state="finished", score=1.0, rank=[1.0])
    test = Confirmation(Ledger(None, 5, 0, trials=[Trial(BASELINE, {}, "", state="finished"), found]))
    test.advance(affordable=1)
    assert test.verdict().summary == "unconfirmed: there was no time left for the test"
    assert test.verdict().champion.trials == [found]
