"""Real jobs of every engine, run in this process, where many short ones are cheap."""

import importlib
import json
import multiprocessing
import os
import shutil
import sys
import tempfile
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import FIXTURES

from engines.runtime import Job

BASELINES = {
    "puffer": "cartpole",
    "td3": "td3_pendulum",
    "dreamer": "dreamer_pendulum",
    "mlx": "mlx_ppo_cartpole",
}
SMALL = {
    "puffer": {
        "env.num_envs": 8,
        "train.bptt_horizon": 16,
        "train.minibatch_size": 128,
        "train.update_epochs": 4,
    },
    "td3": {
        "env.num_envs": 8,
        "train.warmup_steps": 200,
        "train.batch_size": 32,
        "train.n_step": 1,
        "train.buffer_size": 5000,
    },
    "dreamer": {
        "train.warmup_steps": 200,
        "train.buffer_size": 5000,
        "train.replay_ratio": 2,
        "env.action_repeat": 1,
    },
    "mlx": {"train.n_steps": 16, "train.batch_size": 128, "train.n_epochs": 4, "vec.normalize_reward": True},
}
SMALL["puffer"] |= {"train.learning_rate": 5e-3}
SMALL["td3"] |= {
    "actor.hidden_size": 32,
    "critic.hidden_size": 32,
    "train.lr_actor": 3e-3,
    "train.lr_critic": 5e-3,
}
SMALL["mlx"] |= {"train.learning_rate": 5e-3}


@pytest.fixture
def toys(lab, monkeypatch):
    """A fresh `toys` module in the working folder."""
    shutil.copy(FIXTURES / "toys.py", lab.folder)
    monkeypatch.syspath_prepend(lab.folder)
    monkeypatch.setenv("MLX_DISABLE_COMPILE", "1")
    sys.modules.pop("toys", None)
    return importlib.import_module("toys")


@pytest.fixture
def make_job(lab, toys):
    def make_job(engine, env_name, steps=1024, sets=(), resume=None, baseline=None, **env):
        if find_spec(package := {"puffer": "pufferlib", "mlx": "mlx"}.get(engine, "torch")) is None:
            pytest.skip(f"{package} is not installed")
        values = {} if baseline else SMALL[engine] | {"env_name": env_name}
        values |= {"train.total_timesteps": steps, "train.device": "cpu", "eval.episodes": 16, **dict(sets)}
        values |= {f"env.{name}": value for name, value in env.items()}
        config = lab.resolve(baseline or BASELINES[engine], values, any_host=True).require_ok()
        folder = Path(tempfile.mkdtemp(dir=lab.folder))
        (folder / "checkpoints").mkdir()
        request = {"kind": "train", "module": config.engine.job_module, "config": config.nested}
        request |= {
            "run_dir": str(folder),
            "parent": os.getppid(),
            "objective": asdict(config.engine.objective),
        }
        if resume:
            restores = config.engine.restoration(resume, finishing=True).restores
            request["arguments"] = {"checkpoint": str(resume.path), "restores": restores}
        (folder / "job.json").write_text(json.dumps(request))
        job = Job(folder / "job.json")
        job.run = lambda: importlib.import_module(job.module).train(job)
        return job

    others = set(multiprocessing.active_children())
    yield make_job
    # A job's workers end with its process, which here goes on to the next test.
    for worker in set(multiprocessing.active_children()) - others:
        worker.kill()
        worker.join()


@pytest.fixture
def train(make_job):
    def train(*arguments, **options):
        job = make_job(*arguments, **options)
        job.run()
        job.rows = [json.loads(line) for line in (job.run_dir / "metrics.jsonl").read_text().splitlines()]
        job.last = job.checkpoints.last
        return job

    return train
