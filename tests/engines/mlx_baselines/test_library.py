"""The library as a script uses it."""

import copy
import csv
import io
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from engines.mlx_baselines import A2C, DQN, PPO, SAC, TD3
from engines.mlx_baselines.common import callbacks, logger
from engines.mlx_baselines.common.backend import mx, nn
from engines.mlx_baselines.common.distributions import (
    BernoulliDistribution,
    CategoricalDistribution,
    DiagGaussianDistribution,
)
from engines.mlx_baselines.common.env_checker import check_env
from engines.mlx_baselines.common.env_util import make_vec_env
from engines.mlx_baselines.common.evaluation import evaluate_policy
from engines.mlx_baselines.common.monitor import Monitor
from engines.mlx_baselines.common.noise import NormalActionNoise
from engines.mlx_baselines.common.schedules import as_schedule, as_text
from engines.mlx_baselines.common.torch_layers import BaseFeaturesExtractor
from engines.mlx_baselines.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize

TINY = {"policy_kwargs": {"net_arch": [8]}, "seed": 1}
REPLAY = TINY | {"learning_starts": 8, "batch_size": 4, "buffer_size": 100, "train_freq": 4}
MODELS = {
    PPO: partial(PPO, "MlpPolicy", n_steps=8, batch_size=8, n_epochs=2, **TINY),
    A2C: partial(A2C, "MlpPolicy", n_steps=8, **TINY),
    DQN: partial(DQN, "MlpPolicy", **REPLAY),
    SAC: partial(SAC, "MlpPolicy", **REPLAY),
    TD3: partial(TD3, "MlpPolicy", action_noise=NormalActionNoise(np.zeros(1), np.ones(1)), **REPLAY),
}
VECTOR = spaces.Box(-1, 1, (3,))


def env_for(kind):
    return "CartPole-v1" if kind in (DQN, A2C) else "Pendulum-v1"


def same(first, second):
    ours, theirs = first.get_parameters(), second.get_parameters()
    return all(
        mx.array_equal(value, theirs[part][name]) for part in ours for name, value in ours[part].items()
    )


@pytest.mark.parametrize("kind", MODELS)
def test_a_loaded_model_goes_on_as_the_saved_one_would(kind, tmp_path):
    env = env_for(kind)
    model = MODELS[kind](env, learning_rate=lambda left: 1e-3 * (1 + left)).learn(16)
    assert same(model, MODELS[kind](env, learning_rate="linear:2e-3,1e-3").learn(16)), "a seed repeats"
    model.save(tmp_path / "new" / "model")
    with zipfile.ZipFile(tmp_path / "new" / "model.zip") as saved:
        assert {Path(name).suffix for name in saved.namelist()} == {".json", ".npy"}
    loaded = kind.load(tmp_path / "new" / "model")
    assert same(model, loaded)
    assert (loaded.env_id, loaded.num_timesteps) == (env, 16)
    assert loaded.lr_schedule(0.4) == pytest.approx(1.4e-3)
    if hasattr(model, "replay_buffer"):
        model.save_replay_buffer(tmp_path / "replay")
        loaded.load_replay_buffer(tmp_path / "replay")
    for each in (model, loaded):
        each.set_env(gymnasium.make(env))
        each.set_random_seed(5)
        each.learn(16, reset_num_timesteps=False)
    assert loaded.num_timesteps == 32
    assert same(model, loaded)
    assert not same(model, kind.load(tmp_path / "new" / "model.zip"))


def test_parameters_set_after_compiling_are_the_ones_that_train():
    model, other = MODELS[A2C]("CartPole-v1").learn(8), MODELS[A2C]("CartPole-v1", seed=2)
    file = io.BytesIO()
    other.save(file)
    model.set_parameters(file)
    for each in (model, other):
        each.set_random_seed(0)
        each.learn(8)
    assert same(model, other)
    with pytest.raises(ValueError, match="do not fit"):
        model.set_parameters(MODELS[A2C]("Acrobot-v1").get_parameters())
    assert same(model, other)


def test_a_callback_sees_the_run_and_can_steer_it(tmp_path):
    class Steering(callbacks.BaseCallback):
        def _on_training_start(self):
            self.rewards = []

        def _on_step(self):
            assert self.locals["self"] is self.model and self.locals["total_timesteps"] == 1000
            assert {"actions", "new_obs", "dones", "infos", "values", "log_probs"} <= set(self.locals)
            self.rewards += self.locals["rewards"].tolist()
            self.logger.record("mine/calls", self.n_calls)
            if self.num_timesteps == 32:
                self.model.vf_coef, self.before = 0, self.model.policy.state_dict()["value_net.weight"]
            return self.num_timesteps < 40

    model, steering = MODELS[A2C](make_vec_env("CartPole-v1", 2)), Steering()
    model.set_logger(logger.configure(tmp_path, ["csv", "json", "log"]))
    model.learn(1000, steering, log_interval=1, progress_bar=True)
    assert (model.num_timesteps, steering.rewards) == (40, [1] * 40)
    assert mx.array_equal(steering.before, model.policy.state_dict()["value_net.weight"])
    rows = list(csv.DictReader((tmp_path / "progress.csv").open()))
    assert [(row["mine/calls"], row["train/n_updates"]) for row in rows] == [("8", ""), ("16", "1")]
    assert "|    calls " in (tmp_path / "log.txt").read_text()


def test_evaluating_saving_and_stopping(tmp_path, noise_env):
    def make():
        return VecNormalize(
            make_vec_env(lambda: noise_env(VECTOR, spaces.Box(-1, 1, (1,))), monitor_dir=tmp_path)
        )

    stop = callbacks.StopTrainingOnRewardThreshold(-100)
    evaluating = callbacks.EvalCallback(
        make(), stop, eval_freq=14, log_path=tmp_path, best_model_save_path=tmp_path
    )
    saving = callbacks.CheckpointCallback(14, tmp_path, save_replay_buffer=True, save_vecnormalize=True)
    model = MODELS[SAC](env := make()).learn(1000, [evaluating, saving])
    assert model.num_timesteps == 14
    assert same(model, SAC.load(tmp_path / "best_model"))
    assert np.load(tmp_path / "evaluations.npz")["successes"].sum() == 3
    loaded = VecNormalize.load(tmp_path / "rl_model_vecnormalize_14_steps.pkl", env.venv)
    assert (loaded.normalize_obs(np.ones(3)) == env.normalize_obs(np.ones(3))).all()
    assert np.abs(model.replay_buffer.next_observations).max() <= 1 + 1e-6, "the replay is not normalised"
    smaller = MODELS[SAC](make(), buffer_size=5)
    smaller.load_replay_buffer(tmp_path / "rl_model_replay_buffer_14_steps.pkl")
    assert (smaller.replay_buffer.rewards == model.replay_buffer.rewards[8:13]).all()
    assert (tmp_path / "0.monitor.csv").read_text().splitlines()[1] == "r,l,t"
    with pytest.raises(ValueError, match="wrap the other in VecNormalize"):
        model.learn(1, callbacks.EvalCallback(env.venv))


def test_the_other_stoppers(noise_env):
    def make():
        return Monitor(noise_env(VECTOR, spaces.Discrete(2)))

    assert MODELS[DQN](make()).learn(99, callbacks.StopTrainingOnMaxEpisodes(2)).num_timesteps == 10
    stop = callbacks.StopTrainingOnNoModelImprovement(1)
    flat = callbacks.EvalCallback(
        gymnasium.wrappers.TransformReward(make().env, lambda _: 0), None, stop, 1, 2, warn=False
    )
    assert MODELS[DQN](make()).learn(99, flat).num_timesteps == 6


class Dropping(BaseFeaturesExtractor):
    def __init__(self, observation_space, features_dim=4):
        super().__init__(observation_space, features_dim)
        self.net = nn.Sequential(nn.Linear(3, features_dim), nn.BatchNorm(features_dim), nn.Dropout(0.5))

    def forward(self, observations):
        return self.net(observations)


def test_an_extractor_of_the_scripts_own(tmp_path):
    options = {
        "features_extractor_class": Dropping,
        "share_features_extractor": False,
        "activation_fn": nn.GELU,
    }
    model = MODELS[PPO]("Pendulum-v1", policy_kwargs=options).learn(16)
    assert model.policy.state_dict()["vf_features_extractor.net.1.running_mean"].any()
    model.save(tmp_path / "model")
    acting = (model, model, PPO.load(tmp_path / "model"))
    assert len({each.predict(np.ones(3), deterministic=True)[0].item() for each in acting}) == 1

    class Local(Dropping):
        pass

    MODELS[PPO]("Pendulum-v1", policy_kwargs=options | {"features_extractor_class": Local}).save(
        tmp_path / "model"
    )
    with pytest.raises(ValueError, match=r"needs the class .*Local.*custom_objects"):
        PPO.load(tmp_path / "model")
    assert (
        PPO.load(
            tmp_path / "model", custom_objects={"policy_kwargs": options, "lr_schedule": 0}
        ).learning_rate
        == 0
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", [A2C, DQN, SAC, TD3])
def test_dictionaries_with_images(kind, noise_env, tmp_path):
    observed = spaces.Dict(image=spaces.Box(0, 255, (36, 40, 3), np.uint8), vector=VECTOR)
    env = noise_env(observed, spaces.Discrete(2) if kind is DQN else spaces.Box(-3, 1, (1,)))
    check_env(env, warn=False)
    model = kind(
        "MultiInputPolicy",
        VecNormalize(DummyVecEnv([lambda: env]), norm_obs_keys=["vector"]),
        **MODELS[kind].keywords,
    )
    before = model.policy.state_dict()
    model.learn(16).save(tmp_path / "model")
    name = next(name for name in before if name.endswith("image.cnn.0.weight"))
    assert not mx.array_equal(before[name], model.policy.state_dict()[name])
    assert kind.load(tmp_path / "model", env).predict(observed.sample())[0].shape == env.action_space.shape


def test_log_levels():
    log = logger.Logger(None, [logger.HumanOutputFormat(shown := io.StringIO())])
    for level in (logger.INFO, logger.WARN):
        log.set_level(level)
        for say in (log.debug, log.info, log.warn):
            say(level)
    assert shown.getvalue().split() == ["20", "20", "30"]


def test_an_override_that_would_never_run_is_refused():
    class Policy(PPO.policy_aliases["MlpPolicy"]):
        def _build_mlp_extractor(self): ...

    class TwoRates(SAC):
        def _update_learning_rate(self, optimizers): ...

    with pytest.raises(ValueError, match="_build_mlp_extractor, as Policy does"):
        PPO(Policy, "CartPole-v1")
    with pytest.raises(ValueError, match="_update_learning_rate, as TwoRates does"):
        TwoRates("MlpPolicy", "Pendulum-v1")


def test_a_subclass_keeps_its_own_settings(tmp_path):
    class Mine(A2C):
        def __init__(self, *arguments, bonus=0.0, **keywords):
            self.bonus = bonus
            super().__init__(*arguments, **keywords)

    Mine("MlpPolicy", "CartPole-v1", bonus=0.5).save(tmp_path / "model")
    assert Mine.load(tmp_path / "model").bonus == 0.5
    assert Mine.load(tmp_path / "model", bonus=2).bonus == 2


def test_one_table_of_custom_objects_loads_any_algorithm(tmp_path):
    MODELS[DQN]("CartPole-v1").save(tmp_path / "model")
    stand_ins = {"learning_rate": 0.0, "lr_schedule": lambda _: 0.0, "clip_range": lambda _: 0.0}
    assert DQN.load(tmp_path / "model", custom_objects=stand_ins).learning_rate == 0
    with pytest.raises(TypeError, match="no argument clip_range"):
        DQN.load(tmp_path / "model", clip_range=0.1)


def test_a_discrete_space_keeps_its_type(noise_env):
    env, file = noise_env(VECTOR, spaces.Discrete(3, dtype=np.int32)), io.BytesIO()
    MODELS[A2C](env).save(file)
    assert A2C.load(file, env).action_space.dtype == np.int32


@pytest.mark.parametrize("kind", MODELS)
def test_diverging_ends_training(kind):
    env = gymnasium.wrappers.TransformReward(gymnasium.make(env_for(kind)), lambda _: np.nan)
    with pytest.raises(ValueError, match="no longer finite"):
        MODELS[kind](env).learn(32)


def test_rendering_without_a_mode_warns_and_wrappers_pass_it_on():
    class Drawn(DummyVecEnv):
        def render(self, mode=None):
            return "mine"

    with pytest.warns(UserWarning, match="no render_mode"):
        assert DummyVecEnv([lambda: gymnasium.make("CartPole-v1")]).render("human") is None
    assert VecMonitor(Drawn([lambda: gymnasium.make("CartPole-v1")])).render() == "mine"


@pytest.mark.parametrize("kind", [A2C, SAC])
def test_a_copy_trains_by_itself(kind):
    model = MODELS[kind](env_for(kind)).learn(16)
    kept, trained, opponent = copy.deepcopy(model), copy.deepcopy(model), copy.deepcopy(model.policy)
    trained.learn(16)
    assert same(model, kept) and not same(model, trained)
    seen = model.observation_space.sample()
    assert opponent.predict(seen, deterministic=True)[0] == model.predict(seen, deterministic=True)[0]


def test_a_policy_replaced_or_frozen_after_compiling_is_respected():
    def moved():
        before = model.policy.state_dict()
        after = model.learn(8).policy.state_dict()
        return {name.split(".")[0] for name in before if not mx.array_equal(before[name], after[name])}

    model = MODELS[A2C]("CartPole-v1").learn(8)
    model.policy = MODELS[A2C]("CartPole-v1", seed=2).policy
    assert moved() == {"mlp_extractor", "action_net", "value_net"}
    model.policy.value_net.freeze()
    assert moved() == {"mlp_extractor", "action_net"}


def test_with_no_compiler_no_update_counts_as_compiling(monkeypatch):
    monkeypatch.setenv("PATH", "")
    model = MODELS[A2C]("CartPole-v1", device="cpu")
    model.update.while_compiling = lambda: pytest.fail("a run would be spared its stall check")
    model.learn(16)


@pytest.mark.parametrize("kind", [A2C, DQN])
def test_only_a_timeout_bootstraps(kind, noise_env):
    env = gymnasium.wrappers.TransformReward(noise_env(VECTOR, spaces.Discrete(2)), lambda _: 0)
    model = MODELS[kind](env, **({"n_steps": 10} if kind is A2C else {})).learn(10)
    # The first episode ends by itself at step 4, and the second by the clock at step 9.
    if kind is A2C:
        assert np.flatnonzero(model.rollout_buffer.rewards).tolist() == [9]
    else:
        assert np.flatnonzero(model.replay_buffer._get_samples(np.arange(10)).dones).tolist() == [4]


def test_samples_follow_their_distributions():
    np.random.seed(0)
    logits = np.tile(np.log([[0.1, 0.2, 0.7]], dtype=np.float32), (20_000, 1))
    assert np.bincount(CategoricalDistribution(3).actions_from_params(logits)) / 20_000 == pytest.approx(
        [0.1, 0.2, 0.7], abs=0.01
    )
    assert BernoulliDistribution(3).actions_from_params(logits).mean(0) == pytest.approx(
        [1 / 11, 2 / 12, 7 / 17], abs=0.01
    )
    assert DiagGaussianDistribution(3).actions_from_params(logits, logits[0]).std(0) == pytest.approx(
        [0.1, 0.2, 0.7], abs=0.01
    )


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("constant:3", [3, 3, 3]),
        ("lin_4", [4, 3, 0]),
        ("linear:4,2,0.5", [4, 3, 2]),
        ("cosine:2", [2, 1 + 0.5**0.5, 0]),
        ("exponential:16,1", [16, 8, 1]),
        ("piecewise:0.1=2,0.4=4,0.4=1", [2, 3, 1]),
    ],
)
def test_schedules(text, values):
    for schedule in (as_schedule(text), as_schedule(as_text(as_schedule(text)))):
        assert [schedule(left) for left in (1, 0.75, 0)] == pytest.approx(values)


@pytest.mark.parametrize(
    ("attempt", "said"),
    [
        (lambda: PPO("MlpPolicy", "CartPole-v1", use_sde=True), "only be used with continuous actions"),
        (lambda: DQN("MlpPolicy", "CartPole-v1", optimize_memory_usage=True), "optimize_memory_usage"),
        (lambda: SAC("MlpPolicy", "Pendulum-v1", ent_coef="falling"), "ent_coef is 'falling'"),
        (lambda: SAC("MlpPolicy", "Pendulum-v1", ent_coef="auto_0"), "ent_coef is 'auto_0'"),
        (lambda: SAC("MlpPolicy", "CartPole-v1"), "SAC needs Box actions"),
        (lambda: TD3("MlpPolicy", "Pendulum-v1", train_freq=(1, "day")), "train_freq is"),
        (lambda: PPO("MlpLstmPolicy", "CartPole-v1"), "use one of MlpPolicy"),
        (lambda: PPO("CnnPolicy", "CartPole-v1"), "not an image"),
        (lambda: PPO("MlpPolicy", "CartPole-v1", gamma=99), "from 0 to 1"),
        (lambda: PPO("MlpPolicy", "CartPole-v1", learning_rate="exponential:1"), "is not a schedule"),
        (lambda: PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"squash_output": True}), "only for gSDE"),
        (lambda: PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": {"qf": [1]}}), "pi and vf"),
        (
            lambda: A2C("MlpPolicy", "CartPole-v1", policy_kwargs={"optimizer_kwargs": {"centered": 1}}),
            "centered",
        ),
        (lambda: MODELS[PPO]("CartPole-v1").set_env("Acrobot-v1"), "as it was for training"),
        (lambda: MODELS[PPO]("CartPole-v1").predict(gymnasium.make("CartPole-v1").reset()), "obs, info ="),
        (lambda: PPO("MlpPolicy", "CartPole-v1", learning_rate=-1e-3), "learning_rate is -0.001"),
        (lambda: PPO("MlpPolicy", "CartPole-v1", clip_range_vf=-1), "clip_range_vf is -1"),
        (lambda: SAC("MlpPolicy", "Pendulum-v1", policy_kwargs={"net_arch": {"pi": [8]}}), "pi and qf"),
        (lambda: PPO.load(__file__), "is damaged"),
    ],
)
def test_refusals(attempt, said):
    with pytest.raises(ValueError, match=said):
        attempt()


def test_what_is_absent_or_misfits_is_named(tmp_path):
    with pytest.raises(ImportError, match="use make_vec_env with"):
        from engines.mlx_baselines.common.env_util import make_atari_env  # noqa: F401
    MODELS[PPO]("CartPole-v1").save(tmp_path / "model")
    with pytest.raises(ValueError, match="saved by PPO, not A2C"):
        A2C.load(tmp_path / "model")
    with pytest.raises(TypeError, match="no argument gama"):
        PPO.load(tmp_path / "model", gama=0.5)


@pytest.mark.slow
def test_tensorboard_runs_are_numbered(tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.setitem(sys.modules, "tensorboardX", None)

    def log_more(variables, _):
        variables["self"].logger.record("hparams", logger.HParam({"rate": 1}, {"train/loss": 0}))
        variables["self"].logger.record("actions", variables["actions"])
        variables["self"].logger.record("picture", logger.Image(np.zeros((4, 4, 3), np.uint8), "HWC"))
        variables["self"].logger.record("absent", variables["infos"][0].get("absent"))
        return True

    model = MODELS[PPO]("CartPole-v1", tensorboard_log=str(tmp_path))
    model.learn(8).learn(16, log_more).learn(8, reset_num_timesteps=False).logger.close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["PPO_1", "PPO_2"]
    events = EventAccumulator(str(tmp_path / "PPO_2")).Reload()
    assert [event.step for event in events.Scalars("time/fps")] == [8, 16, 24]
    assert (events.Tags()["histograms"], events.Tags()["images"]) == (["actions"], ["picture"])


def test_without_tensorboard_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(ImportError, match=r"lab-cockpit\[tensorboard\]"):
        MODELS[PPO]("CartPole-v1", tensorboard_log=str(tmp_path)).learn(8)


@pytest.mark.slow
def test_environments_in_processes_play_as_they_do_here():
    model, scores = MODELS[PPO]("CartPole-v1"), []
    for kind in (DummyVecEnv, SubprocVecEnv):
        env = VecMonitor(kind([lambda: gymnasium.make("CartPole-v1")] * 2))
        env.seed(4)
        env.set_attr("mark", 7, 1)
        assert env.get_attr("mark", 1) == [7] and not env.has_attr("mark")
        scores.append(evaluate_policy(model, env, 3, return_episode_rewards=True))
        env.close()
    assert scores[0] == scores[1] and len(scores[0][0]) == 3


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="a Mac has Accelerate")
def test_the_fast_blas_is_used_unless_mlx_was_imported_first_which_is_said(tmp_path):
    script = """if True:
        import sys, numpy as np
        {}
        from engines.mlx_baselines.td3 import TD3
        import mlx.core as mx, torch
        TD3("MlpPolicy", "Pendulum-v1", buffer_size=1)
        a = np.random.default_rng(0).random((300, 300), np.float32)
        product = np.array(mx.array(a) @ mx.array(a))
        assert np.allclose(torch.tensor(a) @ torch.tensor(a), product, rtol=1e-5)
        np.save(sys.argv[1], product)
    """

    def run(first):
        command = [sys.executable, "-c", script.format(first), tmp_path / "product.npy"]
        said = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        return np.load(tmp_path / "product.npy"), "before anything imports mlx" in said

    (before, warned), (after, warned_in_vain) = run("import mlx.core"), run("")
    # Another library sums in another order.
    assert np.allclose(before, after, rtol=1e-5) and (before != after).any()
    assert warned and not warned_in_vain


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "dqn", "sac"])
def test_the_examples_run(name, tmp_path):
    script = Path(__file__).parents[3] / "examples" / f"mlx_{name}.py"
    done = subprocess.run([sys.executable, script, "600"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "mean return" in done.stdout.splitlines()[-1]


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_a_callback_sees_the_values_that_are_learnt_from_and_changes_nothing(env):
    seen = []

    def watch(local, _):
        seen.append([local["values"].item(), local["log_probs"].item()])
        return True

    watched, alone = (MODELS[PPO](env).learn(8, callback).rollout_buffer for callback in (watch, None))
    assert np.hstack([alone.values, alone.log_probs]) == pytest.approx(np.array(seen), abs=1e-5)
    assert np.array_equal(watched.advantages, alone.advantages)
