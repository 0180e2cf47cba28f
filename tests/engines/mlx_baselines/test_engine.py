"""The MLX engine: its rules, and runs under the whole lab."""

import subprocess
import sys

import pytest
from support import flags, metric_rows

from engines.host import Host
from engines.mlx_baselines.engine.spec import MlxEngine

BASELINES = [
    "mlx_ppo_cartpole",
    "mlx_a2c_cartpole",
    "mlx_dqn_cartpole",
    "mlx_sac_pendulum",
    "mlx_td3_pendulum",
]
PPO, A2C, DQN, SAC, TD3 = BASELINES
FEW = {"eval.episodes": 2, "eval.final_episodes": 4}
BRIEF = FEW | {"train.total_timesteps": 240, "train.learning_starts": 200}


@pytest.mark.parametrize("name", BASELINES)
def test_the_baselines_have_no_problem(lab, name):
    assert lab.resolve(name, any_host=True).problems == []


@pytest.mark.parametrize(
    ("name", "key", "value", "level", "nearest"),
    [
        (PPO, "train.batch_size", 512, "error", 256),
        (PPO, "train.batch_size", 100, "warning", 128),
        (PPO, "train.lr_schedule", "downhill", "error", None),
        (PPO, "train.tau", 0.1, "error", None),
        (PPO, "train.device", "cuda", "error", "auto"),
        (A2C, "train.total_timesteps", 100, "error", 128),
        (DQN, "train.learning_starts", 50_000, "error", 5_000),
        (DQN, "train.gradient_steps", 0, "error", 1),
        (SAC, "train.buffer_size", 10, "error", 128),
        (SAC, "train.ent_schedule", "linear", "error", None),
        (SAC, "train.sde_sample_freq", 4, "warning", None),
        (TD3, "train.use_sde", True, "error", None),
        (TD3, "train.noise_std", 0, "warning", 0.1),
    ],
)
def test_rules(lab, name, key, value, level, nearest):
    (problem,) = lab.resolve(name, {key: value}, any_host=True).problems
    assert (problem.key, problem.level, problem.nearest) == (key, level, nearest)


@pytest.mark.parametrize(
    ("name", "metric", "first", "healthy", "sick", "alert"),
    [
        (PPO, "approx_kl", 0.01, 0.01, 0.5, "large updates"),
        (PPO, "clip_fraction", 0.1, 0.1, 0, "clip fraction"),
        (A2C, "entropy", 0.69, 0.4, 0.001, "entropy collapse"),
        (DQN, "loss", 0.5, 20, 1e6, "diverging values"),
        (SAC, "ent_coef", 1, 0.1, 50, "entropy weight"),
    ],
)
def test_health(lab, name, metric, first, healthy, sick, alert):
    engine = lab.resolve(name, any_host=True).engine
    assert not list(engine.health({metric: [first] + [healthy] * 20}))
    assert [found.name for found in engine.health({metric: [first] + [sick] * 20})] == [alert]


def test_the_spec_is_light():
    script = "import sys, engines.mlx_baselines.engine.spec; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"mlx", "numpy", "gymnasium"} & set(loaded.split())


def test_check_and_doctor_work_without_mlx(lab, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlx", None)
    assert "MLX is not installed" in lab.resolve(PPO).problems[0].message
    (finding,) = MlxEngine.diagnose(Host(lab.folder))
    assert "not installed" in finding.detail and not finding.remedy


@pytest.mark.slow
def test_the_host_is_asked_about_its_blas_and_the_environment(lab):
    findings = {finding.subject: finding for finding in MlxEngine.diagnose(Host(lab.folder))}
    assert not findings["BLAS"].remedy and findings["BLAS"].detail.endswith(("MKL", "OpenBLAS", "Accelerate"))
    problems = lab.resolve(SAC, {"env_name": "CartPole-v1", "policy.name": "CnnPolicy"}).problems
    assert {problem.key for problem in problems} == {"algo", "policy.name"}
    assert [problem.key for problem in lab.resolve(PPO, {"train.use_sde": True}).problems] == [
        "train.use_sde"
    ]
    assert "cannot make" in lab.resolve(SAC, {"env.gravity": 3}).problems[0].message


@pytest.mark.slow
def test_ppo_learns_and_its_score_repeats_on_its_own_seeds(lab):
    from engines import mlx_baselines

    sets = {"train.total_timesteps": 8192, "train.lr_schedule": "constant", "eval.final_episodes": 20}
    run = lab.json("run", PPO, *flags(sets))
    score, (low, high) = run["eval"]["metrics"]["mean_reward"], run["eval"]["intervals"]["mean_reward"]
    assert 100 < low <= score <= high
    assert run["eval"]["seed"] != run["config"]["eval"]["seed"]
    assert lab.json("eval", "best", "--seed", run["eval"]["seed"])["metrics"] == run["eval"]["metrics"]
    assert mlx_baselines.PPO.load(lab.workspace.models / "best.pt").env_id == "CartPole-v1"
    assert "trained by ppo, not a2c" in lab("run", A2C, "--resume", run["run_id"], code=2).stderr
    wider = lab("run", PPO, "--resume", run["run_id"], "--set", "policy.hidden_size=8", code=2)
    assert "policy.hidden_size" in wider.stderr


@pytest.mark.slow
def test_a_stopped_run_resumes_with_its_normaliser_and_replay(lab):
    from engines.mlx_baselines.common import archive

    lab.write(
        "held.py",
        """
        import os, time, gymnasium

        class Held(gymnasium.Wrapper):
            steps = 0

            def __init__(self):
                super().__init__(gymnasium.make("Pendulum-v1"))

            def step(self, action):
                self.steps += 1
                time.sleep(0.5 if self.steps > 210 and not os.path.exists("released") else 0)
                return super().step(action)
        """,
    )
    sets = {"env_name": "held:Held", "train.total_timesteps": 800, "train.train_freq": 20} | FEW
    sets |= {"vec.normalize_obs": True, "train.lr_schedule": "linear", "train.learning_starts": 100}
    run_id = lab.until(lab.queue(SAC, sets), lambda run: run.progress.steps >= 200 or not run.active).id
    stopped = lab.json("stop", run_id)
    lab.write("released", "")
    assert stopped["state"] == "stopped" and 200 <= stopped["steps"] < 800
    said = lab("resume", stopped["run_id"]).stdout
    assert "restores: weights, optimiser, step, schedule, normaliser, replay" in said
    run = lab.runs()[-1]
    assert run.state == "finished" and 800 <= run.progress.steps < 820
    rates = [row for row in metric_rows(run) if "learning_rate" in row]
    assert [row["learning_rate"] for row in rates] == pytest.approx(
        [2e-3 * max(0, 1 - r["step"] / 800) for r in rates], abs=1e-5
    )
    (replay,) = (run.dir / "checkpoints").glob("*.replay.zip")
    assert len(archive.read(replay, "ReplayBuffer")["rewards"]) == run.progress.steps
    normaliser = replay.with_name(replay.name.replace("replay", "normaliser"))
    assert archive.read(normaliser, "VecNormalize")["obs_rms"].count == pytest.approx(
        run.progress.steps + 2, abs=0.1
    )


@pytest.mark.slow
@pytest.mark.needs("onnxruntime")
def test_gsde_with_a_falling_ent_coef_is_scored_and_exported(lab):
    sets = {"train.use_sde": True, "train.learn_ent_coef": False, "train.ent_schedule": "linear:1,0.5"}
    run = lab.train(SAC, sets | BRIEF)
    weights = [row["ent_coef"] for row in metric_rows(run) if "ent_coef" in row]
    assert run.state == "finished" and weights[-1] == pytest.approx(0.5, abs=0.01)
    assert "train.use_sde True, not False" in lab("run", SAC, "--resume", run.id, code=2).stderr
    lab("export", "best", "--onnx", lab.folder / "policy.onnx")  # it checks the file against the policy
    assert (lab.folder / "policy.onnx").exists()


@pytest.mark.slow
def test_ddpg_with_n_steps_resumes_and_its_checkpoint_learns_on_alone(lab):
    from engines.mlx_baselines import DDPG

    run = lab.train(TD3, sets := {"algo": "ddpg", "train.n_steps": 3} | BRIEF)
    assert "restores: weights, optimiser, replay" in lab("run", TD3, "--resume", run.id, *flags(sets)).stdout
    model = DDPG.load(lab.workspace.models / "best.pt")
    assert (model.replay_buffer.n_steps, model.critic.n_critics) == (3, 1)
    assert model.learn(4).get_env().get_attr("spec")[0].id == "Pendulum-v1"


@pytest.mark.slow
def test_a_nan_fails_the_run_on_an_environment_of_the_users(lab):
    lab.write(
        "broken.py",
        """
        import gymnasium

        def make(scale):
            env = gymnasium.make("CartPole-v1")
            return gymnasium.wrappers.TransformReward(env, lambda reward: scale * reward)
        """,
    )
    run = lab.train(A2C, {"env_name": "broken:make", "env.scale": 1e38} | FEW)
    assert run.state == "failed" and "NaN loss" in run.reason
