"""A report's advice follows from evidence, and its commands work as they are written."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from made_up_campaigns import LR, MadeUp
from support import LAB

from autopilot.campaign import Plan
from autopilot.ledger import BASELINE, SEARCH
from autopilot.report.document import Code, Heading, read_document
from lab.scheduling import control


def advice(made):
    """Each heading of the last section, with its commands."""
    made.write()
    assert "could not be" not in made.markdown
    found = {}
    for block in read_document(made.dir).sections[-1].blocks:
        if isinstance(block, Heading):
            commands = found[block.text] = []
        elif isinstance(block, Code):
            commands += [block.text] if block.text.startswith("for ") else block.text.splitlines()
    return found


def shell(command):
    """As a user would paste it, who has not set LAB_WORKSPACE."""
    environment = {name: value for name, value in os.environ.items() if name != "LAB_WORKSPACE"}
    environment["PATH"] = f"{Path(LAB).parent}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def straight(final):
    return [{"step": step, "score": final * step / 20} for step in range(1, 21)]


@pytest.fixture
def made(lab, copier, monkeypatch):
    monkeypatch.setattr("autopilot.report.next_steps.search_ideas", lambda _: [])
    return MadeUp(lab, copier)


def test_a_plain_gain_within_its_range_needs_no_advice(made):
    assert advice(made.confirmed()) == {}


@pytest.mark.parametrize(
    ("best", "knob"), [(1.1e-5, "train.lr=3e-08..1.0:log"), (0.9, None), (0.003, None)], ids=str
)
def test_a_range_is_widened_where_the_best_lies_at_its_end(made, best, knob):
    made.add(BASELINE, {}, 0.1)
    made.add(SEARCH, {LR: best}, 0.9)
    commands = advice(made).get("Widen the range of train.lr", [])
    assert [shlex.split(command)[4] for command in commands] == [knob] * bool(knob)


def test_only_a_curve_that_still_rises_calls_for_more_steps(made):
    made.add(BASELINE, {}, 0.1, rows=straight(0.1))
    assert "--set train.total_timesteps=6" in advice(made)["Train for longer"][0]
    made.add(SEARCH, {LR: 0.02}, 0.9)
    assert "Train for longer" not in advice(made)


@pytest.mark.parametrize(("score", "saturated"), [(1.0, True), (0.0, False)])
def test_settings_that_tie_call_for_a_target_unless_none_learned(made, score, saturated):
    for number in range(4):
        made.add(
            SEARCH if number else BASELINE, {LR: number / 50} if number else {}, score, rows=straight(score)
        )
    assert ["--target=0.92" in command for command in advice(made).get("Seek speed", [])] == [
        True
    ] * saturated


@pytest.mark.parametrize(
    ("gain", "said"), [(0.1, ["Settle the near miss"]), (0.01, ["Let the finalist go"]), (-0.1, [])]
)
def test_more_seeds_are_for_a_miss_that_they_could_settle(made, gain, said):
    made.add(BASELINE, {}, 0.5)
    made.add(SEARCH, {LR: 0.02}, 0.9)
    control = [0.4, 0.5, 0.6, 0.5]
    assert list(advice(made.test({LR: 0.02}, [score + gain for score in control], control))) == said


@pytest.mark.slow
def test_the_advice_can_be_pasted_into_a_shell(lab, copier):
    made = MadeUp(lab, copier)
    made.campaign.plan.max_seconds = 5400
    made.add(BASELINE, {}, 0.5, rows=straight(0.5))
    for rate in (1e-5, 0.02, 0.03):
        made.add(SEARCH, {LR: rate}, 0.9, rows=straight(0.9))
    found = advice(made)
    shell(found.pop("Try the search's next ideas")[0])
    assert [run.state for run in lab.runs() if not run.request.campaign] == ["finished"]
    assert "--continue" in found.pop("Give it more time")[0]
    assert set(found) == {"Test the leader", "Seek speed", "Widen the range of train.lr", "Train for longer"}
    compared = shell(found.pop("Test the leader")[0])
    retested = [run for run in lab.runs() if (run.group or "").startswith("retest")]
    assert len({(run.config()["train"]["lr"], run.config()["train"]["seed"]) for run in retested}) == 10
    assert "clearly better" in compared
    control.set_paused(lab.workspace, True)
    shell(f"{found.pop('Train for longer')[0]} --detach")
    for (command,) in found.values():
        assert "--max-time 90m" in command
        lab("campaign", "stop", json.loads(shell(f"{command} --detach --json"))["campaign"])


@pytest.mark.slow
@pytest.mark.needs("pufferlib", "onnxruntime")
def test_a_real_champions_policy_is_scored_watched_exported_and_loaded(lab):
    sets = ["--set", "train.total_timesteps=2048", "--set", "eval.final_episodes=2"]
    folder = Path(lab.json("autopilot", "cartpole", "--runs", 1, *sets)["dir"])
    lab("gc", "--yes")
    _, uses, python, _ = (
        one.text for one in read_document(folder).sections[0].blocks if isinstance(one, Code)
    )
    score, watch, export = uses.splitlines()
    assert "mean_reward" in shell(score)
    assert "wrote" in shell(f"{watch} --gif seen.gif --episodes 1")
    assert "wrote champion.onnx" in shell(export)
    lab.write("use.py", f"observation = [0.0] * 4\n{python}\nprint(action)")
    assert shell(f"{shlex.quote(sys.executable)} use.py").strip() in ("0", "1")


def test_a_target_that_no_run_reached_is_said_so_and_dropped(lab, copier):
    made = MadeUp(lab, copier, target=5.0).confirmed()
    (command,) = advice(made)["Seek a better score first"]
    assert "--target" not in command and "the best config scored 0.95" in made.markdown
    assert read_document(made.dir).verdict.text.endswith("on fresh seeds; no run reached score 5.")


def test_a_verdict_names_the_arm_that_never_reached_the_target(lab, copier):
    made = MadeUp(lab, copier, target=0.8).confirmed()
    for trial in made.ledger.trials:
        trial.reached = 30 if trial.score > 0.8 else None
    made.write()
    assert "in 30s on 4 seeds, and the baseline reached it on 0 of 4 seeds" in made.markdown


def test_a_further_campaign_keeps_the_target_the_limits_and_the_cluster(lab, copier, monkeypatch):
    monkeypatch.setattr("autopilot.report.next_steps._is_valid", lambda *_: True)
    made = MadeUp(lab, copier, target=0.5)
    made.campaign.plan = Plan(max_seconds=7200, max_steps=500, on="slurm")
    made.add(BASELINE, {}, 0.1)
    made.add(SEARCH, {LR: 1.1e-5}, 0.9, reached=3.0)
    (command,) = advice(made)["Widen the range of train.lr"]
    assert "--target=0.5 --runs 2000 --max-time 2h --max-steps 500 --on slurm" in command
    assert "champion.json' --on slurm" in made.markdown


def test_a_script_that_is_not_told_its_steps_is_not_advised_more(made, lab):
    config = lab.workspace.configs / "toy.toml"
    config.write_text(config.read_text().replace("{train.total_timesteps}", "3"))
    made.add(BASELINE, {}, 0.1, rows=straight(0.1))
    assert "Train for longer" not in advice(made)
