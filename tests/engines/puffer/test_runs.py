"""The PufferLib engine under the whole lab."""

import os
import signal
import sys

import psutil
import pytest
import torch
from support import alive, eventually, flags

from engines.util.files import read_object
from lab.scheduling import control

WORKERS = {
    "vec.num_envs": 2,
    "vec.num_workers": 2,
    "vec.overwork": True,
    "env.num_envs": 2,
    "train.total_timesteps": 100_000_000,
}


@pytest.mark.slow
def test_a_drone_run_stops_resumes_and_learns(lab):
    # Start-up takes far longer than these limits, and is no stall.
    lab.settings(stall_warn_seconds=2, stall_fail_seconds=4)
    run_id = lab.queue("drone_quick", {"train.total_timesteps": 600_000, "eval.final_episodes": 128})
    lab.until(run_id, lambda run: run.progress.steps > 100_000 or not run.active)
    stopped = lab.json("stop", run_id)
    assert (stopped["state"], stopped["eval"]) == ("stopped", None)
    assert all(isinstance(value, torch.Tensor) for value in torch.load(stopped["checkpoint"]).values())

    said = lab("resume", run_id).stdout
    assert said.index("restores: weights, optimiser, step, schedule") < said.index("queued")
    finished = lab.json("show", "best")
    assert (finished["resumed_from"], finished["steps"]) == (run_id, 606_208)
    low, high = finished["eval"]["intervals"]["success_rate"]
    assert 0.3 < low < finished["eval"]["metrics"]["success_rate"] <= high
    assert finished["eval"]["seed"] != finished["config"]["eval"]["seed"]
    again = lab.json("eval", lab.workspace.models / "best.pt", "--seed", finished["eval"]["seed"])
    assert again["metrics"] == finished["eval"]["metrics"]


@pytest.mark.slow
def test_a_dead_worker_fails_the_run_and_leaves_no_other(lab):
    run = lab.training(lab.queue("drone_quick", WORKERS))
    scorer = read_object(run.dir / "attempts" / "1-train.status").get("idle_pid")
    workers = [child for child in psutil.Process(run.launch.job_pid).children() if child.pid != scorer]
    assert len(workers) == 2
    workers[0].kill()
    assert "worker died" in lab.ended(run.id).reason
    assert not alive(workers[1].pid)


@pytest.mark.slow
def test_spawned_workers_train_and_end_with_a_killed_runner(lab, monkeypatch):
    site = lab.write(
        "site/sitecustomize.py", "import multiprocessing; multiprocessing.set_start_method('spawn')"
    )
    monkeypatch.setenv("PYTHONPATH", str(site.parent))
    run = lab.training(lab.queue("drone_quick", WORKERS))
    tree = [run.launch.job_pid, *(child.pid for child in psutil.Process(run.launch.job_pid).children())]
    for supervisor in lab.processes("lab.supervisor"):
        supervisor.kill()
    os.kill(run.launch.pid, signal.SIGKILL)
    eventually(lambda: not any(map(alive, tree)))
    (lost,) = control.open_catalog(lab.workspace).runs
    assert lost.state == "lost"
    assert (lost.dir / lost.last_checkpoint).exists()


@pytest.mark.slow
def test_a_native_factory_trains_under_an_interpreter_without_our_dependencies(lab):
    lab.write(
        "bandit.py",
        """
        import gymnasium, numpy as np, pufferlib

        class Bandit(pufferlib.PufferEnv):
            def __init__(self, arms=2, buf=None):
                self.single_observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float32)
                self.single_action_space = gymnasium.spaces.Discrete(arms)
                self.num_agents = 12
                super().__init__(buf)

            def reset(self, seed=None):
                return self.observations, []

            def step(self, actions):
                self.rewards[:], self.terminals[:] = actions == 1, True
                log = {"payout": 400 * self.rewards.mean(), "n": 12}
                return self.observations, self.rewards, self.terminals, self.truncations, [log]

            def close(self):
                pass
        """,
    )
    for name in ("pydantic", "cyclopts", "textual", "watchfiles", "numba", "lab"):
        lab.write(f"absent/{name}.py", "raise ImportError('not in this environment')")
    python = lab.write(
        "python", f'#!/bin/sh\nPYTHONPATH="{lab.folder}/absent" exec "{sys.executable}" "$@"\n'
    )
    python.chmod(0o755)
    config = lab.write(
        "bandit.toml",
        """
        engine = "puffer"
        env_name = "bandit:Bandit"
        python = "./python"
        objective = "success_rate"
        metrics = { success_rate = "payout" }
        train = { total_timesteps = 7680 }
        """,
    )
    assert "did you mean env.arms?" in lab("check", config, "--set", "env.arm=3", code=2).stderr
    report = lab.json("run", config, *flags({"env.arms": 3}))
    assert (report["config"]["train"]["batch_size"], report["score"]) == (12 * 32, 400)
    assert report["metrics"]["success_rate"] == report["metrics"]["payout"]
