"""Campaigns at the end of their time or their space, and what counts as reaching a target."""

import json
import sys

import pytest
from made_up_campaigns import LR, MadeUp

from autopilot.campaign import find_campaign
from autopilot.curves import ScoreCurve
from autopilot.ledger import BASELINE, REPEAT, SEARCH
from autopilot.proposals import ProposalValidator, Refusal
from autopilot.proposers.search import Searcher
from autopilot.report.document import Code, read_document
from lab.config.resolve import resolve

SLOW_UNTIL_MENDED = """
import os, sys, time
time.sleep(0 if os.path.exists("mended") else 300)
print("score:", sys.argv[1])
"""


@pytest.mark.slow
def test_a_campaign_that_ran_out_of_time_goes_on_with_more_until_its_test_is_decided(lab):
    script = lab.script(SLOW_UNTIL_MENDED)
    flags = "--runs", 6, "--confirm", 2, "--set", "train.lr=1e-5", "--seed", 1
    assert lab.json("autopilot", script, *flags, "--max-time", "2s")["reason"] == "its time ran out"
    assert "has used" in lab("autopilot", "--continue", "--max-time", "1s", code=2).stderr
    campaign = find_campaign(lab.workspace, None)
    (command,) = (one.text for one in read_document(campaign.dir).sections[-1].blocks if type(one) is Code)
    assert f"autopilot --continue {campaign.id} --max-time 1m" in command
    lab.write(lab.workspace.configs / "mended", "")
    assert lab.json("autopilot", "--continue", "--max-time", "1h")["improved"]
    assert "cannot change" in lab("autopilot", "--continue", "--max-time", "2h", code=2).stderr


@pytest.mark.slow
def test_a_tiny_space_does_not_take_the_whole_night(lab):
    script = lab.script('import sys; print("score:", sys.argv[1])')
    flags = "--knob", "train.lr=0.01,0.5", "--confirm", 2
    report = lab.json("autopilot", script, *flags, "--max-time", "8h")
    assert (report["improved"], len(report["runs"])) == (True, 8)
    assert (
        "No seed changed either score" in (find_campaign(lab.workspace, None).dir / "report.md").read_text()
    )


def test_a_setting_that_breaks_a_rule_does_not_halt_the_search_of_a_small_space(lab, copier, monkeypatch):
    def check(_, changes):
        if changes.get(LR) == 0.5:
            raise Refusal("too high")

    made = MadeUp(lab, copier)
    made.add(BASELINE, {}, 0.1)
    made.add(SEARCH, {LR: 0.1}, 0.2)
    recipe = lab.resolve("toy").recipe.with_knobs({LR: {"choices": [0.01, 0.1, 0.5]}})
    validator = ProposalValidator(lab.workspace, made.campaign, resolve(lab.workspace, recipe))
    monkeypatch.setattr(ProposalValidator, "check", check)
    (trial,) = Searcher(validator, lambda: False).propose()
    assert (trial.role, trial.changes[LR]) == (REPEAT, 0.1)


def evaluated_at(lab, score, source):
    command = [sys.executable, "-c", f"print('score:', {score})"]
    saves = "import os; open(os.environ['LAB_CHECKPOINT_DIR'] + '/model.txt', 'w').write('1')\n"
    return lab.train(lab.script(saves + source, top=f"eval_command = {json.dumps(command)}"))


@pytest.mark.parametrize(("score", "reached"), [(0.1, False), (0.9, True)])
def test_a_training_curve_reaches_a_target_only_if_the_evaluation_does(lab, score, reached):
    run = evaluated_at(lab, score, "for step in range(1, 4): print(f'step={step} score=100')")
    assert (ScoreCurve(run).seconds_to(0.5, 1) is not None) is reached


def test_without_a_curve_a_resumed_run_is_timed_with_its_earlier_parts(lab, monkeypatch):
    run = evaluated_at(lab, 0.9, "")
    monkeypatch.setattr("lab.analysis.lineage.parts_of", lambda last: [last, last])
    assert ScoreCurve(run).seconds_to(0.5, 1) == 2 * run.seconds
