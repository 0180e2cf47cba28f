"""A workspace inside the user's repository."""

import subprocess
import sys

import pytest
from support import SLOW, eventually, record_run

from lab.lifecycle import git_commit
from lab.scheduling import control
from lab.store import secrets


def git(*words):
    return subprocess.run(["git", *words], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def repository(lab):
    lab.script()
    lab.write(lab.workspace.settings_file, "git.commit = true")
    lab.write(".env", "WANDB_API_KEY=\n")
    lab.write("data.csv", "0\n")
    for words in ("init -b main", "config user.name a", "config user.email a@example.com", "add ."):
        git(*words.split())
    git("commit", "-m", "Begin")


def hook(lab, script):
    lab.write(".git/hooks/pre-commit", f"#!/bin/sh\n{script}\n").chmod(0o755)


def test_git_sees_a_runs_records_and_none_of_its_checkpoints(lab, repository):
    lab.settings()
    run = lab.train("toy")
    seen = git("status", "--short", "--untracked-files=all")
    assert run.checkpoint and f"{run.id}/summary.json" in seen
    assert "checkpoints/" not in seen and ".gitignore" not in seen


def test_a_slow_hook_gets_its_time_and_holds_up_no_other_run(lab, repository):
    hook(lab, "while [ ! -e go ]; do sleep 0.05; done")
    ended = [lab.train("toy", {"train.lr": lr}).state for lr in (0.0009997, 0.2)]
    assert (ended, git("log", "--format=%s")) == (["finished"] * 2, "Begin\n")
    lab.write("go", "")
    eventually(lambda: len(git("log", "--format=%s").splitlines()) == 3)
    assert git("log", "--format=%s").splitlines()[1].startswith("Tune lr to 9.997e-4;")


def test_a_hook_that_hangs_is_ended_and_leaves_the_repository_as_it_was(lab, repository, monkeypatch):
    hook(lab, "sleep 60")
    monkeypatch.setattr(git_commit, "HOOK_SECONDS", 0.5)
    run = record_run(lab)
    git_commit.commit(lab.workspace, run)
    assert "git commit was stopped after 0.5 s" in run.log.read_text()
    assert (list(lab.folder.glob(".git/*.lock")), git("diff", "--cached")) == ([], "")


@pytest.mark.slow
def test_a_hook_holds_up_neither_a_stop_nor_a_timeout(lab, repository, monkeypatch):
    hook(lab, "while [ ! -e go ]; do sleep 0.05; done")
    monkeypatch.setattr(git_commit, "BRIEF_SECONDS", 0.01)
    running, waiting = lab.training(lab.queue("toy", SLOW)), lab.run(lab.queue("toy"))
    waiter = lab.spawn("wait", running.id, "--timeout", 2)
    control.stop_all(lab.workspace, [running, waiting], "enough")
    assert [lab.ended(run.id).state for run in (running, waiting)] == ["stopped"] * 2
    waiter.communicate(timeout=60)
    lab.write("go", "")
    eventually(lambda: len(git("log", "--format=%s").splitlines()) == 3)


def test_a_run_that_ends_during_a_merge_leaves_its_conflict_unresolved(lab, repository):
    for branch in (["-c", "idea"], ["main"]):
        git("switch", *branch)
        git_commit.commit(lab.workspace, record_run(lab, reason=lab("note", branch[-1]).stdout))
    assert subprocess.run(["git", "merge", "idea"], capture_output=True).returncode
    run = record_run(lab)
    git_commit.commit(lab.workspace, run)
    assert "labbook.md" in git("ls-files", "--unmerged")
    assert "a merge or a rebase is under way" in run.log.read_text()


@pytest.mark.slow
def test_what_the_user_committed_of_a_run_comes_back_too_and_a_removed_run_does_not(lab, repository):
    git("switch", "-c", "idea")
    removed, kept = [lab.json("run", "toy", "--set", f"train.lr={lr}") for lr in (0.1, 0.3)]
    git("add", "--all")
    git("commit", "-m", "Everything")
    lab("rm", removed["run_id"], "--yes")
    for branch in ("main", "idea"):
        git("switch", branch)
        assert lab.json("ls") == [kept]
        assert (lab.run(kept["run_id"]).dir / "checkpoints" / "count.txt").read_text() == "3"


@pytest.mark.slow
def test_runs_stay_whole_on_another_branch_and_git_can_switch_back(lab, repository):
    git("switch", "-c", "idea")
    run = lab.json("run", "toy", "--set", "train.lr=0.3", "--name", "idea")
    log, journal = lab("logs", "idea").stdout, lab.json("labbook")
    git("switch", "main")
    assert lab.json("labbook") == journal
    assert (lab.json("show", "idea"), lab("logs", "idea").stdout) == (run, log)
    assert lab.json("rerun", "idea")["score"] == 3
    git("switch", "idea")
    assert [(each["config"]["train"]["lr"], each["score"]) for each in lab.json("ls")] == [(0.3, 3)] * 2
    assert len(lab.json("labbook")) == 2


def test_no_secret_reaches_the_workspace_or_git_and_the_diff_is_capped(lab, repository, monkeypatch):
    source = """
        import os, sys
        print("tokens=12345678 token: separator")
        print("logged in with", open(%r).read().split("=")[1])
        sys.exit(f"401 for {os.environ['MY_KEY']} at https://x.invalid/?key=" + "made" + "_up_in_url")
    """
    lab.script(source % str(lab.workspace.configs / ".env"))
    lab.write(lab.workspace.configs / ".env", "HF_TOKEN=made_up_in_dotenv")
    lab.write(".env", "WANDB_API_KEY=made_up_tracked\n")
    lab.write("login.sh", "export WANDB_API_KEY=made_up_untracked\n")
    lab.write("mine.py", "x = 'made_up_private'\n").chmod(0o600)
    lab.write("pasted.py", "connect('made_up_in_shell')\n")
    lab.folder.chmod(0o755)
    lab.write("data.csv", "1,2,3\n" * 500_000)
    for number in range(8):
        lab.write(f"generated_{number}.py", "x = 1\n" * 30_000)
    lab.write("small.py", "width = 2\n")
    monkeypatch.setenv("MY_KEY", "made_up_in_shell")
    run = lab.run(lab.json("run", "toy", code=1)["run_id"])

    assert run.reason.endswith(f"401 for {'*' * 16} at https://x.invalid/?key={'*' * 14}")
    files = [path for path in lab.workspace.root.rglob("*") if path.is_file() and path.name != ".env"]
    assert [path for path in files if b"made_up" in path.read_bytes()] == []
    assert "made_up" not in git("log", "--patch")
    assert "tokens=12345678 token: separator" in run.log.read_text()
    diff = (run.dir / "git.diff").read_text()
    assert len(diff) <= 1_000_000
    assert {"+width = 2", "# Left out, since it is large or not text: diff --git a/data.csv b/data.csv"} <= {
        *diff.splitlines()
    }


def test_settings_that_hold_a_secret_are_not_committed(lab, repository):
    said = lab("run", "toy", "--set", "environ.WANDB_API_KEY=made_up_value")
    assert "environ.WANDB_API_KEY: seems to hold a secret" in said.stdout + said.stderr
    assert "run finished" in git("log", "--patch")
    assert "made_up" not in git("log", "--patch") + lab.workspace.labbook.read_text()


def test_a_secret_that_is_typed_or_cut_short_or_in_a_folder_above_stays_out_of_git(lab, repository):
    typed, above = "made_up_typed_0123456789", "made_up_above_0123456789"
    lab.write(".env", f"MY_KEY={above}\nSORT_KEY=success_rate\n")
    source = "import sys; print(sys.argv, 'success_rate'); sys.exit(open('%s').read(31) + ' .' * 142)"
    lab.write("project/train.py", source % (lab.folder / ".env"))
    command = "run", "--headless", "--", sys.executable, "train.py", "--api-key", typed, f"--token={typed}2"
    said = lab(*command, cwd=lab.folder / "project", code=1)
    assert "command: seems to hold a secret" in said.stdout + said.stderr
    (run,) = lab.runs()
    assert "success_rate" in run.log.read_text() and "run failed" in git("log", "--patch")
    record_run(lab, sets={"environ.GITHUB_TOKEN": typed})
    briefing = lab("brief", "toy").stdout
    kept = git("log", "--patch") + run.log.read_text() + run.reason + briefing
    assert "0123456789" not in kept


@pytest.mark.parametrize(
    ("name", "line", "secret"),
    [
        ("job.sbatch", "export WANDB_API_KEY=MADE_up_value", True),
        ("Makefile", "HF_TOKEN ?= 0123456789abcdef0123", True),
        ("conf.py", 'WANDB_KEY = "made-up"', True),
        ("conf.py", 'SERVICE_KEY = "x-0123456789abcdef0123"', True),
        ("conf.py", 'METRIC_KEY = "charts/episodic_return_100"', False),
        ("job.sbatch", "export WANDB_API_KEY=$FROM_THE_SHELL_2", False),
    ],
)
def test_a_key_is_recognised_in_a_file_of_any_kind(name, line, secret):
    assert secrets.holds_secret(name, f"+{line}\n".encode()) == secret


def test_a_secret_that_straddles_two_blocks_of_a_log_is_masked(tmp_path):
    (log := tmp_path / "log").write_bytes(b"." * (secrets.BLOCK_BYTES - 3) + b"made_up_value\n")
    secrets.mask_file(log, {b"made_up_value"})
    assert log.read_bytes().lstrip(b".") == b"*" * 13 + b"\n"
