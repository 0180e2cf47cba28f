"""The real trainer, in this process, where many short runs are cheap."""

import json
import os
import tempfile
from dataclasses import asdict
from pathlib import Path

import pytest
import torch

from engines.checkpoints import CheckpointError
from engines.puffer import job as puffer
from engines.puffer.compat import advantages_in_numpy
from engines.runtime import Job, JobError

TINY = {
    "train.total_timesteps": 2048,
    "train.device": "cpu",
    "env.num_envs": 4,
    "env.num_drones": 4,
    "eval.episodes": 4,
}


@pytest.fixture
def train(lab):
    def train(sets=(), resume=None, finishing=False, baseline="drone_quick", tiny=TINY):
        config = lab.resolve(baseline, tiny | dict(sets), any_host=True).require_ok()
        folder = Path(tempfile.mkdtemp(dir=lab.folder))
        (folder / "checkpoints").mkdir()
        request = {"kind": "train", "module": "", "config": config.nested, "run_dir": str(folder)}
        request |= {"parent": os.getppid(), "objective": asdict(config.engine.objective)}
        if resume:
            restores = config.engine.restoration(resume, finishing).restores
            request["arguments"] = {"checkpoint": str(resume.path), "restores": restores}
        (folder / "job.json").write_text(json.dumps(request))
        job = Job(folder / "job.json")
        puffer.train(job)
        job.rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
        return job

    return train


def weights(job):
    return torch.cat([tensor.flatten() for tensor in torch.load(job.checkpoints.last.path).values()])


def test_advantages_match_a_worked_example():
    values, rewards = torch.tensor([[1.0, 2, 3, 4]]), torch.tensor([[0.0, 1, 1, 1]])
    terminals, ratio = torch.tensor([[0.0, 0, 0, 1]]), torch.tensor([[0.5, 2, 1, 1]])
    result = advantages_in_numpy(values, rewards, terminals, ratio, torch.zeros(1, 4), 0.5, 0.8, 1.0, 1.0)
    assert result[0].tolist() == pytest.approx([0.5 + 0.2 * -0.3, 0.5 + 0.4 * -2, -2, 0])


def test_a_seed_repeats_and_evaluation_does_not_disturb_it(train):
    def timeless(job):
        return [{name: row[name] for name in row.keys() - {"time", "sps"}} for row in job.rows]

    first = train()
    assert timeless(train()) == timeless(first)
    assert torch.equal(weights(train({"eval.interval": 512})), weights(first))


@pytest.mark.slow
def test_a_seed_repeats_where_workers_use_the_global_generators(train, lab, monkeypatch):
    source = """
        import random, gymnasium, numpy
        def make():
            noisy = lambda _: random.random() + numpy.random.rand()
            return gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), noisy)
    """
    lab.write("noisy.py", source)
    tiny = {"env_name": "noisy:make", "env.num_envs": 8, "train.total_timesteps": 1024, "eval.episodes": 2}
    tiny |= {"vec.num_envs": 2, "vec.num_workers": 2, "vec.overwork": True}
    # Here no process group ends the workers, and their end is no failure.
    pools = []
    monkeypatch.setattr(puffer, "fail_when_a_worker_dies", lambda _, vecenv: pools.append(vecenv))
    try:
        assert torch.equal(*(weights(train(baseline="cartpole", tiny=tiny)) for _ in range(2)))
    finally:
        for pool in pools:
            pool.close()


@pytest.mark.slow
def test_every_tunable_key_takes_effect(train):
    changes = {
        "train.seed": 1,
        "train.learning_rate": 1e-3,
        "train.ent_coef": 0.5,
        "train.gamma": 0.5,
        "train.gae_lambda": 0.5,
        "train.clip_coef": 0.001,
        "train.vf_coef": 5,
        "train.vf_clip_coef": 0.001,
        "train.max_grad_norm": 0.001,
        "train.adam_beta1": 0.5,
        "train.adam_beta2": 0.5,
        "train.adam_eps": 1e-2,
        "train.bptt_horizon": 16,
        "train.update_epochs": 2,
        "train.anneal_lr": False,
        "train.optimizer": "adamw",
        "train.precision": "bfloat16",
        "train.minibatch_size": 128,
        "env.num_envs": 2,
        "env.num_drones": 2,
        "vec.num_envs": 2,
    }
    before = weights(train())
    assert [key for key in changes if torch.equal(weights(train({key: changes[key]})), before)] == []
    assert torch.equal(weights(train({"train.cpu_offload": True})), before)
    assert torch.are_deterministic_algorithms_enabled()
    saved = train(
        {"train.checkpoint_interval": 1, "autopilot.save_strategy": "all", "train.torch_deterministic": False}
    )
    assert len(list(saved.checkpoints.folder.glob("*.state.pt"))) == 4
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.needs("numba")
def test_pufferl_learns_the_same_with_kernels_and_without(train):
    sets = {"train.minibatch_size": 256, "train.max_minibatch_size": 128, "train.total_timesteps": 1024}
    fast, plain = (train(sets | {"train.kernels": kernels}) for kernels in (True, False))
    assert not torch.equal(weights(fast), weights(plain))
    torch.testing.assert_close(weights(fast), weights(plain), atol=1e-4, rtol=0)
    for ours, theirs in zip(fast.rows, plain.rows, strict=True):
        assert ours | {"time": 0, "sps": 0} == pytest.approx(theirs | {"time": 0, "sps": 0}, abs=1e-3)


def test_compile_gets_its_mode_and_is_what_learns(train, monkeypatch):
    real, seen, graphs = torch.compile, {}, []

    def tracing_only(function, mode, fullgraph):
        seen.update(mode=mode, fullgraph=fullgraph)
        return real(function, fullgraph=fullgraph, backend=lambda graph, _: graphs.append(graph) or graph)

    monkeypatch.setattr(torch, "compile", tracing_only)
    train({"train.compile": True, "train.compile_mode": "max-autotune"})
    assert (seen, len(graphs)) == ({"mode": "max-autotune", "fullgraph": True}, 1)


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_a_warm_start_takes_new_settings_and_a_fresh_schedule(train, optimizer):
    settings = {"train.optimizer": optimizer}
    parent = train(settings).checkpoints.last
    child = train(settings | {"train.learning_rate": 1e-3}, parent)
    assert (child.rows[0]["step"], child.rows[0]["learning_rate"]) == (512, 1e-3)
    parent.companion(".state.pt").unlink()
    without_moments = train(settings | {"train.learning_rate": 1e-3}, parent)
    assert not torch.equal(weights(child), weights(without_moments))


def test_finishing_continues_step_schedule_and_optimiser(train):
    whole = train({"train.checkpoint_interval": 2, "autopilot.save_strategy": "all"})
    halfway = type(whole.checkpoints.last).read(whole.checkpoints.folder / "step_000000001024.pt")
    rest = train(resume=halfway, finishing=True)
    schedule = [[(row["step"], row.get("learning_rate")) for row in job.rows] for job in (whole, rest)]
    assert schedule[1] == schedule[0][2:]
    assert torch.load(rest.checkpoints.last.companion(".state.pt"))["optimiser"][0]["step"] == 16


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_a_misfit_or_a_pickle_is_an_error(train, lab):
    parent = train().checkpoints.last
    with pytest.raises(CheckpointError, match=r"policy\.hidden_size 64"):
        train({"policy.hidden_size": 32}, parent)
    with pytest.raises(CheckpointError, match="does not fit"):
        train(resume=parent, baseline="cartpole", tiny={"policy.shared": True, "vec.normalize_obs": False})
    torch.save({"weight": Trap()}, parent.path)
    parent.companion(".manifest.json").unlink()
    with pytest.raises(CheckpointError, match="more than tensors"):
        train(resume=parent)
    assert not (lab.folder / "sprung").exists()


def test_nan_rewards_fail_as_a_nan_loss(train, lab):
    lab.write(
        "poisoned.py",
        """
        import gymnasium
        def make():
            return gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), lambda _: float("nan"))
        """,
    )
    with pytest.raises(JobError, match="NaN loss"):
        train(baseline="cartpole", tiny={"env_name": "poisoned:make"})


def test_an_environment_that_learns_finds_pytorch_as_it_is(train, lab):
    source = """
        import gymnasium, torch
        class Curious(gymnasium.Wrapper):
            def reset(self, **options):
                self.net = torch.nn.Linear(1, 1)
                self.adam = torch.optim.Adam(self.net.parameters(), lr=0.125)
                return super().reset(**options)
            def step(self, action):
                with torch.enable_grad():
                    self.net(torch.ones(1)).sum().backward()
                torch.nn.utils.clip_grad_norm_(self.net.parameters(), 1.0)
                observation, _, *rest = super().step(action)
                return observation, self.adam.param_groups[0]["lr"], *rest
        def make():
            return Curious(gymnasium.make("Pendulum-v1"))
    """
    lab.write("curious.py", source)
    tiny = {"env_name": "curious:make", "env.num_envs": 4, "train.total_timesteps": 1024, "eval.episodes": 1}
    assert train(baseline="cartpole", tiny=tiny).last_values["mean_reward"] == 200 * 0.125


def test_ppo_learns_cartpole(train):
    job = train(baseline="cartpole", tiny={"train.total_timesteps": 14_336, "eval.episodes": 8})
    assert job.checkpoints.best.evaluation["mean_reward"] > 100 > 30 > job.rows[0]["mean_reward"]
