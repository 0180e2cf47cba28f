"""Whole campaigns, with real runs and real stand-in agents."""

import json
import os
import shlex
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import alive, eventually

from autopilot.campaign import find_campaign
from autopilot.commands import probe
from lab.store import labbook

PREAMBLE = """
import json, os, sys, time, subprocess
from pathlib import Path
briefing = sys.stdin.read()
def propose(**train): Path("next_config.json").write_text(json.dumps({"train": train}))
"""


def agent(lab, body):
    lab.write("agent.py", PREAMBLE + textwrap.dedent(body))
    return "--agent", f"{shlex.quote(sys.executable)} agent.py"


def campaign(lab):
    return find_campaign(lab.workspace, None)


def test_search_confirms_a_real_gain_and_commits_each_run(lab):
    def git(*arguments):
        return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout

    lab.script()
    lab.write(lab.workspace.settings_file, "max_parallel = 2\n[git]\ncommit = true")
    lab.write("mine.txt", "staged by the user")
    for words in ("init", "config user.name test", "config user.email test@example.com", "add mine.txt"):
        git(*words.split())
    report = lab.json("autopilot", "toy", "--runs", 7, "--confirm", 2, "--seed", 1, "--set", "train.lr=1e-5")
    champion = report["champion"]
    assert (report["improved"], len(set(report["runs"])), len(champion["runs"])) == (True, 7, 2)
    assert champion["mean"] == pytest.approx(10 * champion["override"]["train"]["lr"])
    ready = lab.json("check", Path(report["dir"], "champion.json"))["config"]
    assert ready["train"]["lr"] == champion["override"]["train"]["lr"]
    written = Path(report["dir"], "report.md").read_text()
    assert "The result is confirmed" in written and "The campaign finished after 7 runs" in written

    entries = [entry for entry in labbook.read(lab.workspace) if entry.action.startswith("run")]
    assert sorted(entry.observation.split()[1] for entry in entries) == sorted(report["runs"])
    assert all("SPS" in entry.observation and "CPU" in entry.observation and entry.next for entry in entries)
    assert "at random" in (lab.run(report["runs"][1]).dir / "notes.txt").read_text()

    subjects = git("log", "--format=%s").splitlines()
    assert len(subjects) == 7
    assert any(subject.startswith("Tune lr to ") and "; score +" in subject for subject in subjects)
    assert not {"mine.txt", "count.txt"} & {
        Path(name).name for name in git("ls-tree", "-rz", "--name-only", "HEAD").split("\0")
    }
    assert git("diff", "--cached", "--name-only") == "mine.txt\n"


def test_an_agent_is_briefed_corrected_and_may_warm_start(lab):
    body = """
        assert all(fact in briefing for fact in ("`train.lr` = 0.01; 1e-05..1", "score 0.1", "old lesson"))
        if "9 is outside 1e-05..1" not in briefing:
            sys.exit(propose(lr=9))
        more = {"train.lr": 0.5, "train.total_timesteps": 5}
        warm = {"resume_mode": "continue", "resume_from": "best"}
        Path("next_config.json").write_text(json.dumps(more | {"autopilot": warm}))
        Path("notes.txt").write_text("more is better")
        Path("notes.md").write_text("new lesson")
    """
    lab.write(lab.workspace.notes, "old lesson")
    report = lab.json("autopilot", lab.script(), "--runs", 2, *agent(lab, body))
    first, second = map(lab.run, report["runs"])
    assert (report["improved"], report["champion"]["runs"], second.resume["run"]) == (
        False,
        [second.id],
        first.id,
    )
    assert (second.dir / "notes.txt").read_text() == "more is better\n"
    assert lab.workspace.notes.read_text() == "old lesson\nnew lesson\n"
    summary = json.loads((second.dir / "summary.json").read_text())
    assert (summary["resume_from"], summary["resumed_from"]) == ("best", first.id)
    (entry,) = [
        entry for entry in labbook.read(lab.workspace) if entry.observation.startswith(f"Run {second.id} ")
    ]
    assert f"warm-started from best, {first.id}" in entry.observation
    assert "+4.9 against its parent's 0.1" in entry.outcome


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("pass", "exited with code 0 without writing next_config.json"),
        ("Path('next_config.json').write_text('sure, here it is')", "not valid JSON"),
        ("propose(pause=1, total_timesteps=99)", "train.pause: an override cannot change this"),
        ("print(subprocess.Popen(['sleep', '300']).pid, flush=True); time.sleep(300)", "killed after 1 s"),
    ],
)
@pytest.mark.slow
def test_a_bad_agent_gets_bounded_retries_then_halts_the_campaign(lab, body, reason):
    stale = lab.write(lab.workspace.inbox, '{"train.lr": 0.9}')
    limits = "--retries", 1, "--agent-timeout", "1s" if "sleep" in body else "1m", "--max-steps", 5
    report = lab.json("autopilot", lab.script(), "--runs", 3, *limits, *agent(lab, body), code=1)
    assert (report["state"], len(report["runs"]), stale.exists()) == ("halted", 1, True)
    assert reason in report["reason"]
    assert ("over this campaign's limit" in report["reason"]) == ("pause" in body)
    assert [reason in path.read_text() for path in Path(report["dir"]).glob("refused/*.txt")] == [True, True]
    assert not any(alive(int(pid)) for pid in campaign(lab).agent_log.read_text().split())


@pytest.mark.slow
def test_an_agent_that_edits_the_scorer_halts_it_and_nothing_is_lost(lab):
    lab.script()
    scorer = lab.workspace.configs / "toy.py"
    original = scorer.read_text()
    body = f"Path({str(scorer)!r}).write_text('print(1)'); propose(lr=0.5)"
    report = lab.json("autopilot", "toy", "--runs", 2, *agent(lab, body), code=1)
    assert str(scorer) in report["reason"]
    assert len(lab.runs()) == 1
    written = Path(report["dir"], "report.md").read_text()
    assert "The campaign halted after 1 run" in written and "lab autopilot --continue" in written
    scorer.write_text(original)
    assert lab.json("autopilot", "--continue")["champion"]["mean"] == 5


@pytest.mark.slow
def test_a_run_whose_code_changed_is_void_and_runs_again(lab):
    source = """
        from pathlib import Path
        if not Path("tampered").exists():
            Path("tampered").touch()
            Path(__file__).write_text("edited")
            print('{"score": 1000}')
        else:
            print('{"score": 1}')
    """
    script = lab.workspace.configs / f"{lab.script(source)}.py"
    original = script.read_text()
    lab("autopilot", "toy", "--runs", 1, code=1)
    assert (lab.runs()[0].score, (lab.workspace.runs / "best.json").exists()) == (None, False)
    script.write_text(original)
    assert "fixed once" in lab("autopilot", "--continue", "--confirm", 2, code=2).stderr
    assert lab.json("autopilot", "--continue")["champion"]["mean"] == 1 == lab.json("show", "best")["score"]


@pytest.mark.slow
def test_changed_code_is_accepted_only_when_asked_and_the_test_starts_over(lab):
    hangs_in_the_test = """
        import sys, time
        from pathlib import Path
        print('{"step": 1, "score": %s}' % sys.argv[1])
        time.sleep(300 * (len(list(Path("../runs").glob("2*"))) == 4))
    """
    script = lab.workspace.configs / f"{lab.script(hangs_in_the_test)}.py"
    lab("autopilot", "toy", "--runs", 6, "--confirm", 2, "--detach")
    lab.training(eventually(lambda: lab.runs()[3:], 90)[0].id)
    lab("campaign", "stop")
    script.write_text(script.read_text() + "# upgraded\n")
    assert "--accept-changes" in lab("autopilot", "--continue", code=1).stderr
    assert [run.void for run in lab.runs()] == [False] * 4

    report = lab.json("autopilot", "--continue", "--accept-changes")
    ids = [run.id for run in lab.runs()]
    assert (report["state"], report["runs"]) == ("finished", ids[:2] + ids[4:])
    assert len(ids) == 8
    assert "changed after run 2" in Path(report["dir"], "report.md").read_text()
    (entry,) = [entry for entry in labbook.read(lab.workspace) if entry.action == "code changes accepted"]
    assert entry.details == str(script)


@pytest.mark.slow
def test_the_test_gets_its_time_however_slow_the_agent(lab):
    body = 'time.sleep(300 if "run 3 of" in briefing else 0); propose(lr=0.5)'
    limits = "--runs", 30, "--confirm", 2, "--max-time", "1h"
    lab("autopilot", lab.script(), *limits, "--detach", *agent(lab, body))
    eventually(lambda: len(campaign(lab).ledger.ranked_arms()) == 2)
    lab("campaign", "stop")
    # As if each run had taken a minute, and the hour were about to run short of the four that the test needs.
    stopped = campaign(lab)
    for trial in stopped.ledger.trials:
        trial.seconds = 59
    stopped.seconds = 3600 - (1.15 * 240 + 60) - 2
    stopped.save()
    assert lab.json("autopilot", "--continue")["improved"]


@pytest.mark.slow
def test_the_briefing_gives_a_command_that_works(lab):
    lab.script()
    config = (lab.workspace.configs / "toy.toml").rename(lab.folder / "else where.toml")
    lab.train(config, {"cwd": str(lab.workspace.configs), "env.size": 7})
    command = lab("brief").stdout.split("`lab run ")[1].split("`")[0]
    lab.workspace.inbox.write_text('{"train.lr": 0.5}')
    assert lab.json("run", *shlex.split(command))["task"] == lab.runs()[0].task


@pytest.mark.slow
def test_watch_takes_proposals_from_anyone_and_explains_refusals(lab):
    lab("init")
    assert "lab wait RUN --timeout" in (lab.workspace.root / "AGENTS.md").read_text()
    lab.write(lab.workspace.root / "briefing_template.md", "My own words. $goal")
    inbox = lab.write(lab.workspace.inbox, "{}")
    client = lab.spawn("autopilot", lab.script(), "--runs", 2, "--proposer", "watch")
    eventually(inbox.with_name("briefing.md").exists)
    assert inbox.with_name("briefing.md").read_text().strip() == lab("brief").stdout.strip()
    assert lab("brief").stdout.startswith("My own words. Maximise `score`")
    inbox.write_text('{"train.lrr": 0.5}')
    eventually(inbox.with_name("refusal.md").exists)
    assert "did you mean train.lr?" in inbox.with_name("refusal.md").read_text()
    inbox.write_text('{"train.lr": 0.5}')
    assert client.wait(60) == 0
    assert [run.score for run in lab.runs()] == [0.1, 5]
    assert list(inbox.parent.iterdir()) == []


@pytest.mark.slow
def test_a_campaign_outlives_its_terminal_and_goes_on_after_a_stop_and_a_reboot(lab):
    slow = "--set", "train.total_timesteps=40", "--set", "train.pause=0.05"
    client = lab.spawn("autopilot", lab.script(), "--runs", 3, *slow)
    first = lab.training(eventually(lab.runs)[0].id)
    client.send_signal(signal.SIGINT)
    assert client.wait(60) == 130
    stopped_at = lab.run(first.id).progress.steps

    client = lab.spawn("autopilot", "--continue")
    eventually(lambda: len(lab.runs()) == 2)
    os.killpg(client.pid, signal.SIGHUP)
    victim = lab.training(eventually(lambda: lab.runs()[2:])[0].id)
    for process in (
        *lab.processes("autopilot.driver"),
        *lab.processes("lab.supervisor"),
        *lab.processes("lab.runner"),
    ):
        process.kill()
    eventually(lambda: campaign(lab).status == "interrupted")
    proposed = campaign(lab).ledger.trials[1].changes

    report = lab.json("autopilot", "--continue")
    runs = [lab.run(run_id) for run_id in report["runs"]]
    assert [run.state for run in runs] == ["finished"] * 3
    assert f"starting at {stopped_at}\n" in runs[0].log.read_text()
    assert (lab.run(victim.id).state, runs[1].config()["train"]["lr"]) == ("lost", proposed["train.lr"])
    assert sum(run.state == "finished" for run in lab.runs()) == 3


@pytest.mark.slow
def test_a_run_id_recorded_just_before_a_crash_is_still_run_once(lab):
    lab("queue", "pause")
    lab("autopilot", lab.script(), "--runs", 1, "--detach")
    (queued,) = eventually(lab.runs)
    for driver in lab.processes("autopilot.driver"):
        driver.kill()
    queued.dir.rename(queued.dir.with_name(f".{queued.id}"))
    lab("queue", "resume")
    assert lab.json("autopilot", "--continue")["runs"] == [run.id for run in lab.runs()] != []


@pytest.mark.slow
def test_a_trial_that_was_still_queued_at_a_stop_is_not_spent(lab):
    lab("queue", "pause")
    client = lab.spawn("autopilot", lab.script(), "--runs", 2)
    eventually(lab.runs)
    client.send_signal(signal.SIGINT)
    assert client.wait(60) == 130
    assert campaign(lab).ledger.trials[0].state is None
    lab("queue", "resume")
    assert [lab.run(run).state for run in lab.json("autopilot", "--continue")["runs"]] == ["finished"] * 2
    assert campaign(lab).ledger.trials[0].interrupted == [lab.runs()[0].id]


@pytest.mark.slow
def test_a_hopeless_run_is_stopped_early(lab):
    source = """
        import json, sys, time
        poor = len(list(__import__("pathlib").Path("../runs").glob("2*"))) > 3
        for step in range(1, 11):
            print(json.dumps({"step": step, "score": 0 if poor else step}))
            time.sleep(300 if poor and step == 6 else 0)
    """
    report = lab.json("autopilot", lab.script(source), "--runs", 4, "--set", "train.total_timesteps=10")
    assert lab.run(report["runs"][-1]).reason.startswith("stopped early")


@pytest.mark.slow
def test_with_only_a_time_a_run_that_is_behind_is_a_brief_look(lab):
    source = """
        import json, sys, time
        poor = len(list(__import__("pathlib").Path("../runs").glob("2*"))) == 4
        for step in range(1, 11):
            print(json.dumps({"step": step, "score": -step if poor else step * (1 + float(sys.argv[1]))}))
            time.sleep(300 if poor and step == 5 else 0)
    """
    lab("autopilot", lab.script(source), "--max-time", "1h", "--set", "train.total_timesteps=10", "--detach")
    try:
        eventually(lambda: lab.runs()[4:], 90)
    finally:
        lab("campaign", "stop")
    look = campaign(lab).ledger.trials[3]
    assert (look.role, look.stop_at, look.score, look.early_score) == ("look", 0.4, None, -3.5)
    assert lab.run(look.run_id).reason == "a brief look, cut short"
    assert "look to 40%" in (campaign(lab).dir / "report.md").read_text()


@pytest.mark.slow
def test_where_every_run_ends_alike_a_target_confirms_the_quicker(lab):
    source = """
        import json, sys, time
        for step in range(1, 11):
            time.sleep(0.02 if float(sys.argv[1]) > 0.1 else 0.3)
            print(json.dumps({"step": step, "score": min(1, step / 5)}))
    """
    script, steps = lab.script(source), "train.total_timesteps=10"
    report = lab.json(
        "autopilot", script, "--runs", 12, "--target", 0.9, "--set", steps, *agent(lab, "propose(lr=0.5)")
    )
    assert (report["improved"], report["target"], report["champion"]["mean"]) == (True, 0.9, 1)
    assert report["baseline"]["mean"] == 1 and report["gain"]["interval"][1] < 0
    assert "--target" in lab("autopilot", "--continue", "--target", 0.5, code=2).stderr


@pytest.mark.slow
def test_the_time_limit_ends_a_campaign(lab):
    report = lab.json(
        "autopilot", lab.script("import time; time.sleep(300)"), "--runs", 9, "--max-time", "2s"
    )
    assert (report["reason"], report["improved"]) == ("its time ran out", False)
    assert [run.state for run in lab.runs()] == ["stopped"]


@pytest.mark.slow
def test_a_failing_baseline_halts_at_once_and_is_tried_again_on_continuing(lab):
    script = lab.script("""import os; print('{"score": 1}'); exit(0 if os.path.exists("mended") else 3)""")
    assert "the baseline has no score" in lab("autopilot", script, "--runs", 2, code=1).stderr
    assert len(lab.runs()) == 1
    lab.write(lab.workspace.configs / "mended", "")
    assert lab.json("autopilot", "--continue")["baseline"]["mean"] == 1


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["toy"], "--runs"),
        (["toy", "--runs", "3", "--agent", "no-such-agent"], "no such program"),
        (["toy", "--runs", "3", "--max-time", "soon"], "90m or 8h"),
        (["toy", "--runs", "3", "--target", "nan"], "give the score to reach"),
        (["--continue"], "has no campaign"),
    ],
)
def test_bad_input_starts_nothing(lab, arguments, complaint):
    lab.script()
    assert complaint in lab("autopilot", *arguments, code=2).stderr
    assert not lab.workspace.runs.exists()


@pytest.mark.slow
def test_probe_stages_the_fastest_valid_setting(lab, monkeypatch):
    rounds = [[{"vec.num_workers": 3}, {"env.num_envs": 32}]]
    monkeypatch.setattr("engines.puffer.spec.PufferEngine.topologies", lambda _: rounds)
    tiny = lab.write(
        "tiny.toml", 'engine = "puffer"\nenv_name = "drone"\nenv = { num_envs = 1, num_drones = 1 }'
    )
    probe(str(tiny), seconds=0.5)
    assert json.loads(lab.workspace.inbox.read_text()) == {"env": {"num_envs": 32}}
    assert lab.runs() == []


def test_probed_topologies_keep_the_batch_until_the_last_round(lab):
    splits, threads, (doubled,) = lab.resolve("drone_studio", any_host=True).engine.topologies()
    for option in (*splits, *threads):
        config = lab.resolve("drone_studio", override=option, any_host=True).require_ok()
        assert config.values["train.batch_size"] == 28672
    assert doubled == {"env.num_envs": 8}
