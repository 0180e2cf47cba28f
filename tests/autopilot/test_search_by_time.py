"""A search that plans from its time, with the real proposer and stopping rule and made-up curves."""

import math
import random
from statistics import fmean

import pytest

from autopilot import looks
from autopilot.budget import Budget
from autopilot.ledger import BASELINE, LOOK, MOST_SEEDS, REPEAT, SEARCH, SEED, STEPS, Ledger, Trial
from autopilot.proposers.strategy import Search
from engines.settings import Key

KEYS = {
    "lr": Key("lr", float, search=(1e-6, 1.0), log=True),
    "idle": Key("idle", float, search=(0.0, 1.0)),
}
POINTS = 20


def worth(changes):
    return math.exp(-((math.log10(changes.get("lr", 1e-6)) + 3) ** 2))


def curve_to(top, flat=0.0):
    """It stays at 0 for the share `flat` of its steps."""
    shares = [step / POINTS for step in range(1, POINTS + 1)]
    return [(share, top * (1 - math.exp(-4 * max(0, share - flat)))) for share in shares]


def train(ledger, trial, curve):
    """Returns its seconds, of 100 for a whole run."""
    ledger.trials.append(trial)
    for seen in range(1, len(curve)):
        if trial.role == LOOK and looks.judge(ledger, trial, curve[:seen], 1.0, 100 * curve[seen - 1][0]):
            trial.state = "stopped"
            return 100 * trial.stop_at
    trial.state, trial.seconds, trial.score = "finished", 100, curve[-1][1]
    trial.rank, trial.role = [ledger.sign * trial.score], SEARCH if trial.role == LOOK else trial.role
    looks.record_end(ledger, trial, curve, 1.0)
    return 100


def search(seconds, curve_of, seed=0, **fields):
    ledger, proposer = Ledger(None, 0, seed, **fields), Search(KEYS, {"lr": 1e-6, "idle": 0.0})
    spent = train(ledger, Trial(BASELINE, {}, ""), curve_of({}))
    while not (budget := Budget(ledger, seconds, spent)).must_close:
        trial = proposer.propose(budget)
        spent += train(ledger, trial, curve_of(trial.changes))
    return ledger, spent


def after(*curves, **fields):
    ledger = Ledger(None, 0, 0, **fields)
    for number, curve in enumerate(curves):
        train(ledger, Trial(SEARCH, {"lr": number}, ""), curve)
    return ledger


def stop_of(ledger, curve):
    train(ledger, trial := Trial(LOOK, {"lr": -1}, ""), curve)
    return trial.stop_at


@pytest.mark.parametrize("sign", [1, -1])
def test_it_looks_at_more_settings_than_whole_runs_would_fit_and_ends_on_repeats(sign):
    ledger, spent = search(3000, lambda changes: curve_to(sign * worth(changes)), sign=sign)
    assert 2900 < spent <= 3000
    assert len({trial.hyperparameter_key for trial in ledger.trials}) > 30
    assert worth(ledger.leader().changes) > 0.9
    repeats = [trial for trial in ledger.trials if trial.role == REPEAT]
    assert len(repeats) >= 3 and repeats == ledger.trials[-len(repeats) :]
    assert len({trial.changes[SEED] for trial in repeats}) == len(repeats)


@pytest.mark.parametrize("flat", [1 / 3, 0.7])
def test_no_look_is_stopped_while_every_run_still_scores_nothing(flat):
    ledger, _ = search(3000, lambda changes: curve_to(worth(changes), flat))
    assert all(trial.stop_at > flat for trial in ledger.trials if trial.stop_at)
    assert worth(ledger.leader().changes) > 0.8


def test_a_look_that_is_plainly_behind_stops_at_the_first_rung_and_has_no_score():
    ledger = after(*(curve_to(top) for top in (0.8, 0.9, 1.0)))
    assert stop_of(ledger, curve_to(0.2)) == looks.RUNGS[0][0]
    assert len(ledger.ranked_arms()) == 3


def test_a_slow_starter_is_spared_if_it_has_just_taken_off():
    ledger = after(*(curve_to(top) for top in (0.4, 0.5, 0.6)))
    assert stop_of(ledger, curve_to(1.0, flat=1 / 3)) is None
    assert ledger.leader().changes == {"lr": -1}


def test_a_look_that_begins_as_well_as_the_leader_did_goes_on():
    ledger = after(*[curve_to(0.5)] * 5, [(share, 1.0 * (share > 0.8)) for share, _ in curve_to(1)])
    assert stop_of(ledger, curve_to(0.0)) is None


def test_with_a_target_a_look_ends_at_twice_the_best_time():
    ledger = after(curve_to(1.0), target=0.5)
    ledger.trials[0].reached = 15
    assert stop_of(ledger, curve_to(0.1)) == 0.35


def test_with_a_target_the_leader_is_the_soonest_there_and_not_the_highest():
    ledger = after(curve_to(1.0), curve_to(0.6), curve_to(0.4), target=0.5)
    ledger.trials[0].reached, ledger.trials[1].reached = 80, 30
    assert [arm.changes["lr"] for arm in ledger.ranked_arms()] == [1, 0, 2]


def test_a_last_evaluation_that_spikes_is_discounted_and_a_steady_climb_is_not():
    shares = [share for share, _ in curve_to(1)]
    spike = [(share, 1.05 if share > 0.9 else 0.3 + 0.2 * (0.7 < share <= 0.8)) for share in shares]
    ledger = after(spike, [(share, share) for share in shares])
    assert [arm.mean for arm in ledger.ranked_arms()] == [1, 1.05]


def test_repeats_take_the_lead_from_lucky_seeds():
    def pick(seed, seconds):
        chance = random.Random(seed)

        def curve_of(changes):
            # A lottery scores highest on one seed in four.
            if changes.get("idle", 0) > 0.4:
                return curve_to(1.0 if chance.random() < 0.25 else 0.0)
            return curve_to(0.7 + chance.gauss(0, 0.01))

        ledger, _ = search(seconds, curve_of, seed)
        single = max((t for t in ledger.trials if t.rank), key=lambda trial: trial.score)
        return [changes.get("idle", 0) > 0.4 for changes in (ledger.leader().changes, single.changes)]

    chosen, best_single = map(fmean, zip(*(pick(seed, 3000) for seed in range(20)), strict=True))
    assert best_single > 0.5 and chosen < best_single / 2


def test_repeats_that_train_at_once_go_to_several_leaders():
    ledger, propose = after(*(curve_to(top) for top in (0.1, 0.2, 0.3, 0.4, 9))), Search(KEYS, {}).propose
    for _ in range(3):
        ledger.trials.append(propose(Budget(ledger, 1000, 800, slots=4)))
    assert [(trial.role, trial.changes["lr"]) for trial in ledger.pending] == [(REPEAT, n) for n in (4, 3, 2)]


def timed(runs, confirm, seconds, spent=0.0, slots=1, finalist=100):
    trials = [
        Trial(BASELINE, {}, "", state="finished", score=0, rank=[0], seconds=100),
        *(Trial(SEARCH, {"lr": n}, "", state="finished", score=0, rank=[0], seconds=100) for n in (1, 2)),
        Trial(SEARCH, {"lr": 3}, "", state="finished", score=1, rank=[1], seconds=finalist),
    ]
    return Budget(Ledger(runs, confirm, 0, trials=trials), seconds, spent, slots)


@pytest.mark.parametrize(
    ("budget", "rounds"),
    [
        (timed(None, 3, 10_000), 6),
        (timed(None, 3, 10_000, slots=4), 2),
        (timed(None, 3, 10_000, finalist=900), 30),
        (timed(None, None, 3700), 16),
        (timed(None, None, 100_000), 40),
        (timed(None, 0, 10_000), 0),
        (timed(None, 3, 10_000, spent=9500), 0),
    ],
)
def test_the_test_has_its_time_set_aside_unless_it_could_not_be_made(budget, rounds):
    assert budget.test_seconds == pytest.approx(1.15 * 100 * rounds)


def test_the_search_closes_when_one_more_run_would_take_the_tests_time():
    assert [timed(None, 3, 2000, spent).must_close for spent in (1200, 1220)] == [False, True]


def test_a_run_is_cut_short_only_if_that_buys_another():
    propose = Search(KEYS, {}).propose
    assert [propose(timed(30, 3, seconds)).role for seconds in (math.inf, 10_000, 2000)] == [
        SEARCH,
        SEARCH,
        LOOK,
    ]


def exhausted(values, noise=0.0, runs=None):
    """A search over so many whole numbers, with time without end."""
    ledger, chance = Ledger(runs, None, 0), random.Random(0)
    proposer = Search({"n": Key("n", int, search=(0, values - 1))}, {"n": 0})
    trial = Trial(BASELINE, {}, "")
    while True:
        train(ledger, trial, [(1.0, trial.changes.get("n", 0) + chance.gauss(0, noise))])
        if proposer.is_over(ledger) or not ledger.searching:
            return ledger
        assert len(ledger.trials) < 1000
        trial = proposer.propose(Budget(ledger))


@pytest.mark.parametrize(("values", "noise", "repeats"), [(5, 0, 6), (70, 0, 6), (5, 1, 4 * MOST_SEEDS)])
def test_a_finite_space_is_tried_once_and_its_search_then_ends(values, noise, repeats):
    trials = exhausted(values, noise).trials
    assert sorted(t.changes.get("n", 0) for t in trials if t.role != REPEAT) == list(range(values))
    assert 0 < len(trials) - values <= repeats


def test_repeats_do_not_keep_a_space_that_just_fits_from_being_tried_in_full():
    assert len({trial.hyperparameter_key for trial in exhausted(16, runs=30).trials}) == 16


def test_a_run_longer_than_it_was_taken_to_be_has_its_luck_judged_at_its_own_end():
    wobbling_at_first = [(1 + step / 10, 5.0) for step in range(1, 31)]
    wobbling_at_first[:0] = [(0.7, 1.0), (0.8, 2.0), (0.9, 0.0), (1.0, 4.0)]
    assert after(wobbling_at_first).trials[0].luck == 0


def test_the_baseline_is_timed_at_the_finalists_steps():
    budget = timed(None, 3, 10_000, finalist=900)
    budget.ledger.trials[-1].changes[STEPS] = 9
    assert budget.test_seconds == pytest.approx(1.15 * 900 * 6)
