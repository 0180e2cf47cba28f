"""What the Gymnasium layer gives every engine."""

import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from support import alive, eventually

import lab
from engines.checkpoints import Checkpoint
from engines.runtime import JobError

every_engine = pytest.mark.parametrize("engine", ["puffer", "td3", "dreamer", "mlx"])
NORMALISED = {"vec.normalize_obs": True, "vec.normalize_reward": True}


def named(rows, metric):
    return [value for row in rows for name, value in row.items() if name in (metric, f"stats/{metric}")]


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "steps"), [("puffer", 3072), ("td3", 4000), ("mlx", 3072)])
@pytest.mark.parametrize(("unit", "offset", "pay"), [(1e-7, 0.0, 1e6), (1e4, 1e7, 1e-7)])
def test_it_learns_whatever_the_scale(train, engine, steps, unit, offset, pay):
    job = train(
        engine, "toys:Aim", steps, NORMALISED, unit=unit, offset=offset, pay=pay, discrete=engine != "td3"
    )
    assert job.last.evaluation["mean_reward"] / pay > 0.85


@pytest.mark.slow
def test_dreamer_is_the_same_at_any_scale(train):
    """Powers of two scale floats exactly."""
    jobs = [
        train("dreamer", "toys:Aim", 512, NORMALISED, unit=unit, pay=1 / unit) for unit in (1.0, 2.0**-30)
    ]
    losses = [named(job.rows, "world/loss") for job in jobs]
    assert losses[0] and losses[0] == pytest.approx(losses[1])


@every_engine
@pytest.mark.slow
def test_info_wrappers_and_workers(train, engine):
    sets = {"wrappers": ["toys:Doubled(times=3)"]}
    alone = train(engine, "toys:Aim", sets=sets)
    scores = alone.last.evaluation
    assert scores["mean_reward"] == pytest.approx(3 * (1 - scores["info/miss"]))
    assert set(scores) == {"mean_reward", "episode_length", "success_rate", "info/miss"}
    assert 0 < np.mean(named(alone.rows, "success_rate")) < 1 and named(alone.rows, "info/miss")

    assert train(engine, "toys:Aim", sets=sets | {"vec.num_workers": 3}).last.evaluation == scores


def test_a_worker_that_dies_or_raises_fails_the_run(train):
    with pytest.raises(JobError, match="worker died: it exited with code 7"):
        train("td3", "toys:Fatal", sets={"vec.num_workers": 2})
    with pytest.raises(JobError, match="RuntimeError: the simulator fell over"):
        train("td3", "toys:Brittle", sets={"vec.num_workers": 2}, sound=0)


POOLS = {
    "gymnasium": "from engines.gym.copies import Copies\n"
    "pool = Copies({'env_name': 'CartPole-v1', 'env': {}, 'vec': {'num_workers': 2}}, 2, 0)",
    "mlx": "import gymnasium\nfrom engines.mlx_baselines.common.vec_env import SubprocVecEnv\n"
    "pool = SubprocVecEnv([lambda: gymnasium.make('CartPole-v1')] * 2, 'fork')",
}


@pytest.mark.parametrize("package", POOLS)
def test_workers_do_not_outlive_a_killed_trainer(package):
    if find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    command = [sys.executable, "-c", f"{POOLS[package]}\nprint(flush=True)\ninput()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as trainer:
        trainer.stdout.readline()
        workers = psutil.Process(trainer.pid).children()
        trainer.kill()
    assert len(workers) >= 2
    eventually(lambda: not any(alive(worker.pid) for worker in workers), timeout=10)


@pytest.mark.parametrize("classic", [False, True])
def test_timeouts_bootstrap_in_pufferlib(train, classic):
    """A step pays 0.5, which is worth 1 for ever at this discount, but 0.5 or 0.75 until the timeout."""
    sets = {"train.gamma": 0.5, "train.classic_ppo": classic, "vec.normalize_reward": False}
    job = train("puffer", "toys:Treadmill", 6144, sets, limit=2, pay=0.5)
    network = lab.load_policy(job.last.path)._agent.network.policy
    assert network(torch.zeros(1, 2))[1].item() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("engine", "kind", "best"), [("td3", "switch", 1), ("puffer", "switch", 1), ("puffer", "several", 3)]
)
def test_odd_actions_reach_their_best(train, engine, kind, best):
    assert train(engine, "toys:acting", 1536, kind=kind).last.evaluation["mean_reward"] == best


@pytest.mark.parametrize("kind", ["infinite", "enormous"])
def test_unbounded_actions_grow_from_their_own_units(train, kind):
    assert 1 < train("puffer", "toys:acting", 2048, kind=kind).last.evaluation["mean_reward"] < 100


def test_pufferlib_learns_from_pixels_through_convolutions(train):
    job = train("puffer", "toys:Lamp", 3072, {"train.learning_rate": 2e-3})
    assert job.last.evaluation["mean_reward"] == 1
    assert torch.load(job.last.path)["encoder.layers.0.weight"].shape == (16, 3, 3, 3)


def test_td3_normalises_the_pixels_that_it_flattens(train):
    job = train("td3", "toys:Lamp", 256, continuous=True)
    assert torch.load(job.last.path)["normaliser.inputs.mean"].shape == (16 * 16 * 3,)


def test_dreamer_convolves_pixels_and_replays_them_as_bytes(train):
    job = train("dreamer", "toys:Lamp", 640)
    assert torch.load(job.last.companion(".replay.pt"))["inputs"].dtype == torch.uint8
    assert torch.load(job.last.path)["rssm.encoder.0.layers.0.weight"].shape == (16, 3, 3, 3)
    assert named(train("dreamer", "toys:Lamp", 960, resume=job.last).rows, "world/loss")


@every_engine
def test_an_endless_episode_is_cut_off_and_counted(train, engine):
    scores = train(engine, "toys:Treadmill", sets={"eval.max_steps": 30}).last.evaluation
    assert scores == {"mean_reward": 30, "episode_length": 30, "cut_off": 1}


@every_engine
def test_weights_are_saved_before_an_evaluation_fails(make_job, engine):
    job = make_job(engine, "toys:Brittle", sound=8)
    with pytest.raises(RuntimeError, match="fell over"):
        job.run()
    assert Checkpoint.read(job.checkpoints.last.path).step == 1024


def test_a_stop_ends_an_endless_evaluation_and_a_resume_makes_up_for_it(make_job, train):
    job = make_job("td3", "toys:Brittle", 256, {"eval.max_steps": 10**9}, sound=8, hang=True)

    def stop_once_saved():
        while not job.checkpoints.last:
            threading.Event().wait(0.01)
        job.stopping = True

    threading.Thread(target=stop_once_saved, daemon=True).start()
    job.run()
    assert (job.checkpoints.last.step, job.checkpoints.last.evaluation) == (256, {})
    assert (
        train("td3", "toys:Brittle", 256, resume=job.checkpoints.last, sound=99).checkpoints.best.step == 256
    )


@every_engine
@pytest.mark.slow
def test_a_resumed_run_has_new_seeds_and_no_false_collapse(train, engine):
    sets, seeds = (
        {"eval.episodes": 1} | ({"train.report_interval": 64} if engine in ("td3", "dreamer") else {}),
        Path("seeds.txt"),
    )
    first = train(engine, "toys:Uneven", sets=sets)
    before = seeds.read_text().split()
    seeds.unlink()
    resumed = train(engine, "toys:Uneven", 3072, sets, resume=first.last)
    # Only the evaluation's seed is played again.
    assert set(seeds.read_text().split()) & set(before) == {before[-1]}
    assert min(named(first.rows, "episode_length")) == 2
    lengths = named(resumed.rows, "episode_length")
    assert lengths and np.min(lengths) > 50
