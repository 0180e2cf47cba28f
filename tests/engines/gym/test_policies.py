"""A trained policy outside the lab: `lab.load_policy`, ONNX, and the MLX library's `load`."""

import importlib
import shutil
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import lab as library
from engines.checkpoints import Checkpoint
from engines.common.policy_files import embed
from engines.envs.hockey import HockeyEnv_BasicOpponent
from engines.envs.hockey.bots import Bots
from engines.envs.hockey.games import make_games
from engines.envs.hockey.rules import Mode
from engines.gym.evaluation import episode_seeds
from engines.gym.making import make_env
from engines.hockey.agent import hockey_codecs
from engines.hockey.players import load_player
from engines.runtime import JobError
from lab.errors import LabError

FAR = {"unit": 0.01, "offset": 1000.0, "length": 5}
NORMALISED = {"vec.normalize_obs": True}
HELD = {"env.action_repeat": 2}
needs_onnx = pytest.mark.needs("onnxruntime")


def copied_away(job, lab):
    return shutil.copy(job.last.path, lab.folder / "policy.pt")


def play(predict, config):
    """The evaluation's own episodes."""
    env, returns = make_env(config), []
    for seed in episode_seeds(config["engine"], config["eval"]["seed"], config["eval"]["episodes"]):
        (observation, _), state, total, ended = env.reset(seed=seed), None, 0, False
        while not ended:
            action, state = predict(observation, state)
            observation, reward, terminated, truncated, _ = env.step(action)
            total, ended = total + reward, terminated or truncated
        returns.append(total)
    return np.mean(returns)


def exported(job, path):
    onnx_export = importlib.import_module("engines.gym.onnx_export")
    arguments = {"checkpoint": str(job.last.path), "path": str(path)}
    onnx_export.export(SimpleNamespace(config=job.config, arguments=arguments))
    return onnx_export.onnxruntime.InferenceSession(path)


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "sets"), [("puffer", {}), ("td3", HELD), ("dreamer", HELD), ("mlx", {})])
def test_a_copied_file_plays_as_it_was_scored_without_its_environment(train, lab, engine, sets):
    job = train(engine, "toys:Aim", sets=NORMALISED | sets, **FAR)
    path, module = copied_away(job, lab), sys.modules.pop("toys")
    shutil.rmtree(job.run_dir)
    (lab.folder / "toys.py").unlink()
    policy = library.load_policy(path)
    sys.modules["toys"] = module
    assert play(policy.predict, job.config) == pytest.approx(job.last.evaluation["mean_reward"], abs=1e-4)


def test_predict_takes_batches_and_clears_the_state_of_a_new_episode(train):
    policy = library.load_policy(train("dreamer", "toys:Aim", 256).last.path)
    batch = np.array([[1.0], [-1.0], [1.0]])
    opening, state = policy.predict(batch)
    assert opening.shape == (3, 1) and policy.predict(batch[1])[0] == pytest.approx(opening[1])
    later, _ = policy.predict(batch, state, episode_start=np.array([True, False, False]))
    assert later[0] == opening[0] and later[2] != opening[2]
    assert len(np.unique(policy.predict(np.ones((9, 1)), deterministic=False)[0])) == 9
    for wrong, message in (
        (np.ones(2), r"has shape \(2,\); give \(1,\)"),
        ((np.ones(1), {}), "reset returns"),
    ):
        with pytest.raises(ValueError, match=message):
            policy.predict(wrong)
    with pytest.raises(ValueError, match="the state has shape"):
        policy.predict(batch[0], state)


def without_spaces(job, path):
    with zipfile.ZipFile(job.last.path) as source, zipfile.ZipFile(path, "w") as older:
        for name in source.namelist():
            if "lab-spaces" not in name:
                older.writestr(name, source.read(name))
    return Checkpoint.read(path)


@pytest.mark.slow
def test_a_file_that_holds_no_spaces_keeps_its_actions_scaled_to_enormous_bounds(train, lab):
    older = without_spaces(train("puffer", "toys:acting", kind="million"), lab.folder / "older.pt")
    resumed = train("puffer", "toys:acting", resume=older, kind="million")
    for path in (older.path, resumed.last.path):
        assert library.load_policy(path).predict(np.zeros(2))[0] > 1e4


def test_a_file_that_holds_no_spaces_gets_them_from_its_environment(train, lab):
    without_spaces(job := train("td3", "toys:Aim", 256), lab.folder / "older.pt")
    assert play(library.load_policy("older.pt").predict, job.config) == pytest.approx(
        job.last.evaluation["mean_reward"]
    )


def test_what_is_no_policy_is_named(lab):
    with pytest.raises(LabError, match="not written by one of the lab's engines"):
        library.load_policy(lab.write("notes.pt", "text"))
    with pytest.raises(LabError, match="does not exist"):
        library.load_policy(lab.folder / "absent.pt")


@pytest.mark.slow
def test_the_mlx_library_loads_a_runs_model_with_its_normaliser(train, lab, toys):
    job = train("mlx", "toys:Aim", 3072, NORMALISED, unit=1.0, offset=1000.0, discrete=True)
    from engines.mlx_baselines import PPO
    from engines.mlx_baselines.common.callbacks import EvalCallback
    from engines.mlx_baselines.common.env_util import make_vec_env
    from engines.mlx_baselines.common.evaluation import evaluate_policy
    from engines.mlx_baselines.common.vec_env import VecNormalize

    def raw():
        return make_vec_env(toys.Aim, 8, seed=0, env_kwargs=job.config["env"])

    model = PPO.load(path := copied_away(job, lab))
    assert evaluate_policy(model, raw(), 50)[0] == 1
    # A script that brings the statistics itself must not have them applied twice.
    assert evaluate_policy(model, VecNormalize.load(job.last.companion(".normaliser.zip"), raw()), 50)[0] == 1
    callbacks = [EvalCallback(env, eval_freq=16, verbose=0) for env in (raw(), VecNormalize(raw()))]
    PPO.load(path, raw()).learn(256, callbacks).save("further")
    assert [callback.last_mean_reward for callback in callbacks] == [1, 1]
    assert evaluate_policy(PPO.load("further"), raw(), 50)[0] == 1

    model.normaliser = None
    model.save(job.last.path)
    assert evaluate_policy(PPO.load(job.last.path), raw(), 50)[0] == 1
    model.save(path)
    embed(path, job.config)
    with pytest.raises(LabError, match="trained on normalised observations"):
        library.load_policy(path)


@pytest.mark.slow
@needs_onnx
@pytest.mark.parametrize(
    ("engine", "sets"),
    [
        ("td3", {}),
        pytest.param("dreamer", HELD, marks=pytest.mark.slow),
        pytest.param("puffer", {}, marks=pytest.mark.slow),
        pytest.param("mlx", {}, marks=pytest.mark.slow),
    ],
)
def test_onnx_plays_as_the_policy_was_scored(train, lab, engine, sets):
    job = train(engine, "toys:Aim", sets=NORMALISED | sets, **FAR)
    session = exported(job, lab.folder / "policy.onnx")
    inputs = {each.name: each.shape for each in session.get_inputs()}
    assert list(inputs) == ["observation", "state"][: 1 + (engine == "dreamer")]

    def predict(observation, state):
        feed = {"observation": np.float32([observation])}
        if "state" not in inputs:
            return session.run(["action"], feed)[0][0], None
        state = np.zeros((1, inputs["state"][1]), np.float32) if state is None else state
        action, state = session.run(["action", "next_state"], feed | {"state": state})
        return action[0], state

    assert play(predict, job.config) == pytest.approx(job.last.evaluation["mean_reward"], abs=0.01)
    assert sys.prefix.encode() not in (lab.folder / "policy.onnx").read_bytes()


@needs_onnx
@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "env_name", "sets"),
    [
        ("puffer", "toys:mixed", {}),
        ("puffer", "toys:Lamp", {}),
        ("puffer", "FrozenLake-v1", {}),
        ("td3", "toys:mixed", {"env.actions": "switch"}),
        ("dreamer", "toys:Lamp", {"model.latent": "categorical"}),
        ("mlx", "toys:mixed", {"policy.name": "MultiInputPolicy", "env.actions": "box"}),
        ("mlx", "toys:Lamp", {"policy.name": "CnnPolicy", "env.side": 36, "train.n_epochs": 1}),
        ("mlx", "mlx_sac_pendulum", {"vec.normalize_obs": True, "policy.activation": "gelu"}),
        ("mlx", "mlx_td3_pendulum", {}),
        ("mlx", "mlx_dqn_cartpole", {}),
        ("puffer", "drone_quick", {"env.num_envs": 4}),
        ("puffer", "hockey_ppo", {"env.num_envs": 8}),
        ("td3", "td3_quick", {"train.warmup_steps": 512}),
        ("dreamer", "dreamer_quick", {"train.warmup_steps": 512, "env.num_envs": 8}),
    ],
)
def test_every_kind_of_policy_exports_and_passes_its_check(train, lab, engine, env_name, sets):
    baseline = env_name if "_" in env_name else None
    job = train(engine, env_name, 1280, sets | {"eval.episodes": 2}, baseline=baseline)
    session, policy = exported(job, lab.folder / "policy.onnx"), library.load_policy(job.last.path)
    assert session.get_outputs()[0].shape[1:] == list(policy.action_space.shape)
    assert policy.action_space.contains(policy.predict(policy.observation_space.sample())[0])


@needs_onnx
@pytest.mark.slow
def test_an_export_that_differs_is_not_written(train, lab, monkeypatch):
    job = train("td3", "toys:Aim", 256)
    monkeypatch.setattr("engines.gym.graph.decoded", lambda _, flat: flat)
    with pytest.raises(JobError, match="differs from the policy"):
        exported(job, lab.folder / "policy.onnx")
    assert not list(lab.folder.glob("*onnx*"))


@pytest.mark.slow
def test_hockeys_features_are_the_same_in_tensors():
    games, seen = make_games("native", 64, Mode.NORMAL, True, 0), []
    games.reset(rows := np.arange(64), rows % 2)
    bots = [Bots(name, 64, 0) for name in ("weak", "strong")]
    for step in range(120):
        seen.append(games.observations.reshape(-1, 18).copy())
        first = np.full(64, step == 0)
        games.step(
            np.stack([bot.act(games.observations[:, side], rows, first) for side, bot in enumerate(bots)], 1)
        )
    raw, (observations, _) = np.concatenate(seen), hockey_codecs({"keep_mode": True, "derived_inputs": True})
    assert (raw[:, 16:] > 0).any(0).all()
    np.testing.assert_allclose(
        observations.encode_tensors([torch.from_numpy(raw)]), observations.encode(raw), atol=2e-3
    )


@pytest.mark.parametrize(
    ("engine", "baseline", "sets"),
    [
        ("td3", "td3_quick", {"train.warmup_steps": 512}),
        (
            "td3",
            "td3_quick",
            {"train.warmup_steps": 512, "env.lookahead": 2, "critic.sees_both_actions": True},
        ),
        ("puffer", "hockey_ppo", {"env.num_envs": 8}),
    ],
)
def test_a_hockey_policy_acts_as_its_player_does(train, engine, baseline, sets):
    job = train(engine, "hockey", 1280, sets | {"eval.episodes": 2}, baseline=baseline)
    policy, player = (
        library.load_policy(job.last.path),
        load_player(str(job.last.path)).make_policy(1, 0, True),
    )
    env, state = HockeyEnv_BasicOpponent(), None
    observation, _ = env.reset(seed=0)
    for step in range(20):
        action, state = policy.predict(observation, state)
        wanted = player.act(np.float32([observation]), np.zeros(1, int), np.array([step == 0]))[0]
        np.testing.assert_allclose(action, wanted, atol=1e-6)
        observation = env.step(action)[0]
