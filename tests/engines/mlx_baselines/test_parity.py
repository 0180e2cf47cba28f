"""From the same weights and experience, `train` gives Stable-Baselines3's losses and weights."""

import copy
import inspect
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from engines import mlx_baselines
from engines.mlx_baselines.common import distributions
from engines.mlx_baselines.common.env_util import make_vec_env
from engines.mlx_baselines.common.noise import OrnsteinUhlenbeckActionNoise
from engines.mlx_baselines.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from engines.mlx_baselines.common.torch_layers import BaseFeaturesExtractor
from engines.mlx_baselines.common.vec_env import VecFrameStack, VecNormalize

pytestmark = pytest.mark.slow

TOLERANCE = 1e-4
VECTOR, BOX, CHOICE = spaces.Box(-2, 2, (5,)), spaces.Box(-2, 3, (2,)), spaces.Discrete(3)
IMAGE = spaces.Box(0, 255, (2, 44, 44), np.uint8)
MIXED = spaces.Dict(a=VECTOR, b=spaces.Discrete(4), c=spaces.MultiDiscrete([2, 3]), d=spaces.MultiBinary(2))
SMALL = {"net_arch": [16, 16]}
ROLLOUT = {"n_steps": 12, "ent_coef": 0.05}
PPO = ROLLOUT | {"batch_size": 10, "n_epochs": 3, "learning_rate": 3e-3, "clip_range": 0.02}
REPLAY = {"buffer_size": 64, "batch_size": 16, "learning_rate": 1e-3, "policy_kwargs": SMALL}
TF_LIKE = {"optimizer_class": RMSpropTFLike}


def optimised_by(name, **options):
    return {"policy_kwargs": {"optimizer_class": name, "optimizer_kwargs": options, "activation_fn": "ELU"}}


def with_sde(**options):
    return {"use_sde": True, "policy_kwargs": SMALL | options}


N_STEP = {"n_steps": 3, "gamma": 0.8, "buffer_size": 54}
LEAN = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
SHARED_CNN = {
    "policy_kwargs": optimised_by("SGD")["policy_kwargs"] | SMALL | {"share_features_extractor": True}
}
CASES = {
    "ppo": ("PPO", VECTOR, CHOICE, PPO),
    "ppo gaussian": ("PPO", VECTOR, BOX, PPO | {"clip_range_vf": 0.05, "learning_rate": lambda p: p * 6e-3}),
    "ppo multi-categorical": ("PPO", MIXED, spaces.MultiDiscrete([2, 4]), PPO),
    "ppo bernoulli": ("PPO", VECTOR, spaces.MultiBinary(3), PPO | {"normalize_advantage": False}),
    "ppo target_kl": ("PPO", VECTOR, BOX, PPO | {"target_kl": 1e-3}),
    "ppo cnn": ("PPO", IMAGE, CHOICE, PPO | {"n_epochs": 1, "learning_rate": 0.2} | optimised_by("SGD")),
    "a2c": ("A2C", VECTOR, CHOICE, ROLLOUT),
    "a2c gaussian": ("A2C", VECTOR, BOX, ROLLOUT | {"normalize_advantage": True, "gae_lambda": 0.9}),
    "a2c sgd": ("A2C", VECTOR, BOX, {"learning_rate": 0.5} | optimised_by("SGD", momentum=0.9)),
    "a2c tf-like": ("A2C", VECTOR, BOX, {"learning_rate": 0.5} | optimised_by("RMSpropTFLike", eps=1e-5)),
    "dqn": ("DQN", VECTOR, CHOICE, REPLAY | {"max_grad_norm": 0.1}),
    "dqn weight decay": ("DQN", MIXED, CHOICE, REPLAY | optimised_by("Adam", weight_decay=0.1)),
    "sac": ("SAC", VECTOR, BOX, REPLAY | {"ent_coef": "auto_0.5", "tau": 0.3}),
    "sac fixed": ("SAC", MIXED, BOX, REPLAY | {"ent_coef": 0.2, "tau": 0.3, "target_update_interval": 2}),
    "td3": ("TD3", VECTOR, BOX, REPLAY | {"tau": 0.3, "target_policy_noise": 0.6}),
    "ddpg": ("DDPG", VECTOR, BOX, REPLAY | {"tau": 0.3}),
    "ppo gsde": ("PPO", VECTOR, BOX, PPO | with_sde(log_std_init=-1)),
    "ppo gsde squashed": ("PPO", VECTOR, BOX, PPO | with_sde(log_std_init=-1.5, squash_output=True)),
    "a2c gsde expln": (
        "A2C",
        VECTOR,
        BOX,
        ROLLOUT | {"learning_rate": 3e-3} | with_sde(log_std_init=0.5, use_expln=True, full_std=False),
    ),
    "sac gsde": ("SAC", VECTOR, BOX, REPLAY | {"tau": 0.3} | with_sde(log_std_init=-1, clip_mean=0.2)),
    "sac gsde unclipped": ("SAC", VECTOR, BOX, REPLAY | {"tau": 0.3} | with_sde(clip_mean=0)),
    "dqn n-step": ("DQN", VECTOR, CHOICE, REPLAY | N_STEP),
    "sac n-step": ("SAC", VECTOR, BOX, REPLAY | N_STEP | {"tau": 0.3}),
    "td3 n-step": ("TD3", VECTOR, BOX, REPLAY | N_STEP | {"tau": 0.3}),
    "dqn lean replay": ("DQN", VECTOR, CHOICE, REPLAY | LEAN),
    "sac shared cnn": ("SAC", IMAGE, BOX, REPLAY | {"tau": 0.3, "learning_rate": 0.1} | SHARED_CNN),
    "ppo ent_coef schedule": ("PPO", VECTOR, CHOICE, PPO | {"ent_coef": lambda left: left**2}),
    "sac ent_coef schedule": ("SAC", VECTOR, BOX, REPLAY | {"tau": 0.3, "ent_coef": lambda left: left**2}),
}


@pytest.fixture
def sb3(monkeypatch):
    """Stable-Baselines3, with PyTorch drawing its Gaussian noise from NumPy as we do."""
    import stable_baselines3
    import stable_baselines3.common.env_util
    import torch

    def draw(shape, **_):
        if len(shape) == 3 and shape[0] == 1:  # a second matrix of gSDE's, which an update never uses
            return torch.zeros(shape)
        return torch.tensor(np.random.standard_normal(tuple(shape)), dtype=torch.float32)

    monkeypatch.setattr(torch.distributions.normal, "_standard_normal", draw)
    stable_baselines3.use_numpy_noise = lambda: monkeypatch.setattr(
        torch.Tensor, "normal_", lambda self, mean, std: mean + std * draw(self.shape)
    )
    return stable_baselines3


def pair(sb3, noise_env, name, observed, acted, arguments):
    """Our model and theirs, with their weights, on environments that play alike."""
    import torch
    from stable_baselines3.common.sb2_compat import rmsprop_tf_like

    policy = "MultiInputPolicy" if observed is MIXED else "CnnPolicy" if observed is IMAGE else "MlpPolicy"
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    if kind := arguments.get("policy_kwargs", {}).get("optimizer_class"):
        optimizer = getattr(torch.optim, kind, rmsprop_tf_like.RMSpropTFLike)
        theirs["policy_kwargs"] |= {"optimizer_class": optimizer, "activation_fn": torch.nn.ELU}
        ours["policy_kwargs"] = theirs["policy_kwargs"] | ({} if kind in dir(torch.optim) else TF_LIKE)

    if callable(theirs.get("ent_coef")):
        theirs["ent_coef"] = 1.0

    def make():
        return noise_env(copy.deepcopy(observed), copy.deepcopy(acted))

    their_env = sb3.common.env_util.make_vec_env(make, 2)
    theirs = getattr(sb3, name)(policy, their_env, seed=3, device="cpu", **theirs)
    ours = getattr(mlx_baselines, name)(policy, make_vec_env(make, 2), seed=3, **ours)
    ours.set_parameters({"policy": weights_of(theirs, ours)}, exact_match=False)
    sb3.use_numpy_noise()
    return ours, theirs


def weights_of(theirs, ours):
    """Their weights under each of our names. MLX keeps a convolution's channels last."""
    weights = {name: value.numpy().copy() for name, value in theirs.policy.state_dict().items()}
    assert len({name.removeprefix("pi_").removeprefix("vf_") for name in weights}) == len(
        ours.policy.state_dict()
    )
    return {
        name: np.moveaxis(w, 1, -1) if (w := weights[name]).ndim == 4 else w
        for name in ours.policy.state_dict()
    }


def gather(ours, theirs):
    """Has each loop fill its buffer, with our policy made to repeat their actions."""
    trains = ours.train, theirs.train
    ours.train = theirs.train = lambda *_, **__: None
    if hasattr(theirs, "rollout_buffer"):
        theirs.learn(1)
        actions, policy = iter(theirs.rollout_buffer.actions), ours.policy
        own = policy._distribution

        def repeating(features):
            distribution = own(features)
            distribution.sample = lambda: next(actions).reshape(2, *ours.action_space.shape)
            return distribution

        policy._distribution = repeating
        ours.learn(1)
        del policy._distribution
    else:
        ours.learn(80)
        theirs.learn(80)
    ours.train, theirs.train = trains


@pytest.mark.filterwarnings("ignore:.*mini-batch")
@pytest.mark.parametrize("case", CASES)
def test_updates_match(sb3, noise_env, case):
    ours, theirs = pair(sb3, noise_env, *CASES[case])
    gather(ours, theirs)
    initial = weights_of(theirs, ours)
    for progress in (1.0, 0.5):
        if "ent_coef schedule" in case:  # they have none, so theirs is set by hand
            theirs.ent_coef = progress**2
            theirs.ent_coef_tensor = sb3.common.utils.obs_as_tensor(np.array(progress**2, np.float32), "cpu")
        for model in (ours, theirs):
            np.random.seed(7)
            model._current_progress_remaining = progress
            model.train(*([] if hasattr(model, "rollout_buffer") else [3, 16]))
        logged = {name: value for name, value in theirs.logger.name_to_value.items() if "train/" in name}
        assert any("loss" in name for name in logged)
        for name, value in logged.items():
            assert ours.logger.name_to_value[name] == pytest.approx(value, abs=TOLERANCE), name
    expected, actual = weights_of(theirs, ours), ours.get_parameters()["policy"]
    for name, weights in expected.items():
        np.testing.assert_allclose(np.array(actual[name]), weights, atol=TOLERANCE, rtol=0, err_msg=name)
    moved = [
        np.abs(expected[name] - initial[name]).max() > 3 * TOLERANCE
        for name in expected
        if "q_net_t" not in name
    ]
    assert np.mean(moved) > 0.7, "the update is too small for agreement to mean anything"
    if case == "sac":
        assert ours.log_ent_coef.item() == pytest.approx(theirs.log_ent_coef.item(), abs=TOLERANCE)
    if case == "ppo target_kl":
        assert ours._n_updates < 6
    observations = ours.get_env().reset()
    actions = [model.predict(observations, deterministic=True)[0] for model in (ours, theirs)]
    np.testing.assert_allclose(*actions, atol=TOLERANCE)


def test_whole_dqn_runs_match(sb3, noise_env):
    """Exploration, the target's moves and the rounds of updates fall on the same steps."""
    schedule = {"learning_starts": 10, "target_update_interval": 14, "tau": 0.5, "exploration_fraction": 0.6}
    ours, theirs = pair(sb3, noise_env, "DQN", VECTOR, CHOICE, REPLAY | schedule | {"gradient_steps": -1})
    assert_runs_match(ours, theirs)


def test_whole_td3_runs_match(sb3, noise_env):
    from stable_baselines3.common import noise

    ours, theirs = pair(sb3, noise_env, "TD3", VECTOR, BOX, REPLAY | {"learning_starts": 20, "train_freq": 3})
    ours.action_noise = OrnsteinUhlenbeckActionNoise(np.zeros(2), np.ones(2))
    theirs.action_noise = noise.OrnsteinUhlenbeckActionNoise(np.zeros(2), np.ones(2))
    assert_runs_match(ours, theirs)


def assert_runs_match(ours, theirs):
    for model in (ours, theirs):
        np.random.seed(7)
        model.learn(96)
    assert ours._n_updates == theirs._n_updates > 10
    np.testing.assert_allclose(ours.replay_buffer.actions, theirs.replay_buffer.actions, atol=TOLERANCE)
    for name, weights in weights_of(theirs, ours).items():
        np.testing.assert_allclose(
            np.array(ours.policy.state_dict()[name]), weights, atol=TOLERANCE, err_msg=name
        )


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_gsde_acts_alike_on_the_same_matrices(sb3, noise_env, name):
    import torch

    ours, theirs = pair(sb3, noise_env, name, VECTOR, BOX, with_sde(log_std_init=-1))
    mine, other = (getattr(model, "actor", model.policy).action_dist for model in (ours, theirs))
    ours.policy.reset_noise(4000)
    assert mine.exploration_matrices.std() == pytest.approx(np.exp(-1), rel=0.01)
    ours.policy.reset_noise(2)
    other.exploration_matrices = torch.tensor(mine.exploration_matrices)
    other.exploration_mat = other.exploration_matrices[0]
    for count in (1, 2, 3):
        seen = np.array([VECTOR.sample() for _ in range(count)])
        np.testing.assert_allclose(ours.predict(seen)[0], theirs.predict(seen)[0], atol=TOLERANCE)


@pytest.mark.parametrize("space", [BOX, CHOICE, spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(3)])
def test_divergences_match(sb3, space):
    import torch

    logits = np.random.default_rng(0).normal(size=(2, 1 + (space is BOX), 4, spaces.flatdim(space)))
    results = [
        module.kl_divergence(
            *(module.make_proba_distribution(space).proba_distribution(*map(array, each)) for each in logits)
        )
        for module, array in ((distributions, np.array), (sb3.common.distributions, torch.tensor))
    ]
    np.testing.assert_allclose(*results, atol=TOLERANCE)


def test_stacked_dictionaries_match(sb3, noise_env):
    def make():
        return noise_env(copy.deepcopy(spaces.Dict(image=IMAGE, vector=VECTOR)), CHOICE)

    ours = VecFrameStack(make_vec_env(make, 2, seed=1), 3)
    theirs = sb3.common.vec_env.VecFrameStack(sb3.common.env_util.make_vec_env(make, 2, seed=1), 3)
    assert ours.observation_space == theirs.observation_space
    np.testing.assert_equal(ours.reset(), theirs.reset())
    for _ in range(7):
        (mine, *_, my_infos), (expected, *_, infos) = (env.step(np.zeros(2, int)) for env in (ours, theirs))
        np.testing.assert_equal(mine, expected)
        np.testing.assert_equal(my_infos[1].get("terminal_observation"), infos[1].get("terminal_observation"))


def test_wrappers_match(sb3, noise_env):
    from stable_baselines3.common import vec_env

    def make():
        return noise_env(copy.deepcopy(VECTOR), CHOICE)

    ours = VecNormalize(VecFrameStack(make_vec_env(make, 3, seed=1), 2))
    theirs = vec_env.VecNormalize(vec_env.VecFrameStack(sb3.common.env_util.make_vec_env(make, 3, seed=1), 2))
    np.testing.assert_allclose(ours.reset(), theirs.reset(), atol=TOLERANCE)
    for _ in range(12):
        (*mine, my_infos), (*expected, infos) = (env.step(np.zeros(3, int)) for env in (ours, theirs))
        for actual, wanted in zip(mine, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, atol=TOLERANCE)
        for name in ("terminal_observation", "TimeLimit.truncated"):
            np.testing.assert_allclose(my_infos[0].get(name, 0), infos[0].get(name, 0), atol=TOLERANCE)


@pytest.mark.parametrize("name", ["A2C", "DDPG", "DQN", "PPO", "SAC", "TD3"])
def test_arguments_and_networks_have_the_same_defaults(sb3, name):
    def arguments(function):
        return [(each.name, each.default) for each in inspect.signature(function).parameters.values()]

    ours, theirs = getattr(mlx_baselines, name), getattr(sb3, name)
    assert arguments(ours) == arguments(theirs)
    assert [each for each in arguments(ours.learn) if each not in arguments(theirs.learn)] == [
        ("tb_log_name", None)
    ]
    env = "CartPole-v1" if name == "DQN" else "Pendulum-v1"
    shapes = [
        {key: tuple(value.shape) for key, value in kind("MlpPolicy", env).get_parameters()["policy"].items()}
        for kind in (ours, theirs)
    ]
    assert shapes[0] == shapes[1]


def test_pytorch_weights_carry_over_and_pytorch_layers_are_refused(sb3):
    import torch

    class Extractor(BaseFeaturesExtractor):
        def __init__(self, observation_space):
            super().__init__(observation_space, 4)
            self.linear = torch.nn.Linear(3, 4)

    ours, theirs = mlx_baselines.SAC("MlpPolicy", "Pendulum-v1"), sb3.SAC("MlpPolicy", "Pendulum-v1")
    ours.set_parameters({"policy": theirs.policy.state_dict()}, exact_match=False)
    actions = [model.predict(np.ones(3), deterministic=True)[0] for model in (ours, theirs)]
    np.testing.assert_allclose(*actions, atol=TOLERANCE)
    with pytest.raises(ValueError, match="build the extractor from mlx"):
        mlx_baselines.SAC("MlpPolicy", "Pendulum-v1", policy_kwargs={"features_extractor_class": Extractor})


@pytest.mark.skipif(bool(os.environ.get("MLX_TEST_FUSED")), reason="every test is fused already")
def test_compiled_updates_pass_too(full_path):
    """For two algorithms, since the kernels of all five take minutes to build."""
    environment = {**os.environ, "PATH": full_path, "MLX_TEST_FUSED": "1"}
    library = Path(__file__).with_name("test_library.py")
    tests = [
        f"{__file__}::test_updates_match[dqn]",
        f"{library}::test_parameters_set_after_compiling_are_the_ones_that_train",
        f"{library}::test_a_callback_sees_the_run_and_can_steer_it",
        f"{library}::test_a_policy_replaced_or_frozen_after_compiling_is_respected",
    ]
    command = [sys.executable, "-m", "pytest", "-q", *tests]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
