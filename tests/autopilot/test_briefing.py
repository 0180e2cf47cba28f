"""What a proposer is told of earlier runs and rejections."""

import shlex
import sys

import pytest
from support import eventually, record_run

from autopilot.campaign import find_campaign
from autopilot.commands import brief
from autopilot.curves import LOOKED
from lab.lifecycle import labelling
from lab.store import inbox, labbook


@pytest.fixture
def sections(capsys):
    def briefed(config="toy"):
        capsys.readouterr()
        brief(config)
        return dict(part.split("\n", 1) for part in capsys.readouterr().out.split("\n## "))

    return briefed


def test_seeds_are_folded_and_the_best_configs_go_by_their_mean(lab, sections):
    lab.script()
    for lr, scores in ((0.1, (9.0, 1.0, 2.0)), (0.2, (5.0, 6.0, 7.0))):
        for seed, score in enumerate(scores):
            run = record_run(lab, sets={"train.lr": lr, "train.seed": seed}, score=score)
    (run.dir / "notes.txt").write_text("twice the rate")
    labelling.add_note(lab.workspace, "smooth curve", [run.id])
    for seed in (1, 2):
        sets = {"train.lr": 0.9, "train.seed": seed}
        record_run(lab, sets=sets, state="failed", reason=f"overflow at step {seed}0")
    record_run(lab, sets={"train.lr": 0.8}, rows=[{"step": 1, "loss": "nan"}])
    record_run(lab, sets={"train.lr": 0.7}, state="lost", reason="the machine restarted")
    record_run(lab, sets={"train.lr": 0.6}, state="stopped", reason=LOOKED)
    told = sections()
    first, second = told["Best configs"].split("\n- ")[1:]
    assert "score 6 [3.52, 8.48], the mean of 3 seeds" in first and '{"train.lr": 0.2}' in first
    assert "why: twice the rate" in first and "note: smooth curve" in first
    assert "score 4 [" in second
    failures = told["Known failures"]
    assert failures.count("overflow") == 1 and '{"train.lr": 0.9} (2 of 2 runs' in failures
    assert "loss was not finite" in failures and "0.7" not in failures
    assert "0.6" not in failures and LOOKED in told["Recent runs"]


def test_it_keeps_to_its_task_and_its_length(lab, sections):
    other = record_run(lab, lab.script(name="other"), score=77.0)
    own = record_run(lab, lab.script(), score=1.0)
    (own.dir / "notes.txt").write_text("at length " * 50_000)
    labbook.add_note(lab.workspace, "a free note " + "that goes on " * 50_000)
    labelling.add_note(lab.workspace, "about the other", [other.id])
    labbook.append(lab.workspace, "campaign started", "other, 9 runs by search")
    for run in [own, other] * 30:
        labbook.append(lab.workspace, "run finished", f"Run {run.id} ({run.request.baseline})")
    told = sections()
    entries = told["The labbook's last entries"]
    assert "a free note" in entries and own.id in entries and "other" not in entries
    assert "score 77" not in str(told) and len(str(told)) < 6000


def test_a_rejection_reaches_the_next_briefing_of_its_task_through_any_template(lab, sections):
    lab.script(), lab.script(name="other")
    assert "there is no proposal" in lab("reject", code=2).stderr
    sections("other")
    lab.workspace.inbox.write_text('{"train": {"lr": 0.9}}')
    lab.workspace.inbox_notes.write_text("go big")
    assert lab.json("reject", "that", "diverged")["reason"] == "that diverged"
    for text, reason in (('{"baseline": "toy", "train.lr": 0.3}', ""), ('{"baseline": "other"}', "dull")):
        lab.workspace.inbox.write_text(text)
        inbox.reject(lab.workspace, text, reason)
    heading = "Proposals that were rejected"
    assert (
        sections()[heading].strip().endswith('again.\n\n- {"train.lr": 0.3}\n  rejected: no reason was given')
    )
    lab.write(lab.workspace.root / "briefing_template.md", "My own words.\n$goal")
    told = sections("other")[heading]
    assert '- {"train.lr": 0.9}\n  proposed because: go big\n  rejected: that diverged' in told
    assert "dull" in told and "0.3" not in told


@pytest.mark.slow
def test_an_agent_hears_why_it_was_rejected_and_the_champion_is_remembered(lab, sections):
    agent = """
        import sys
        heard = '{"train.lr": 0.9}' in (told := sys.stdin.read()) and "rejected: far too high" in told
        open("next_config.json", "w").write('{"train.lr": %s}' % (0.2 if heard else 0.9))
    """
    command = shlex.join([sys.executable, str(lab.write("agent.py", agent))])
    lab("autopilot", lab.script(), "--runs", 2, "--ask", "--agent", command, "--detach")
    eventually(lambda: find_campaign(lab.workspace, None).awaiting_approval, 60)
    assert "--why is the reason for a rejection" in lab("campaign", "approve", "--why", "x", code=2).stderr
    lab("campaign", "reject", "--why", "far too high")
    lab("campaign", "auto")
    assert lab.json("autopilot", "--continue")["champion"]["override"] == {"train": {"lr": 0.2}}
    assert "score 2 over 1 seed; unconfirmed" in sections()["Best configs"]
