"""Each way of learning solves a small task."""

import gymnasium
import numpy as np
import pytest

from engines.mlx_baselines import DDPG, DQN, PPO, SAC, HerReplayBuffer
from engines.mlx_baselines.common.env_util import make_vec_env
from engines.mlx_baselines.common.envs import BitFlippingEnv, IdentityEnvBox
from engines.mlx_baselines.common.evaluation import evaluate_policy
from engines.mlx_baselines.common.noise import NormalActionNoise

SMALL = {"learning_rate": 5e-3, "gamma": 0.5, "seed": 0, "policy_kwargs": {"net_arch": [32]}}
REPLAY = SMALL | {"batch_size": 64, "buffer_size": 5000}
ROLLOUT = SMALL | {"n_steps": 256, "n_epochs": 4, "policy_kwargs": {"net_arch": [32], "log_std_init": -2}}


class Follow(gymnasium.Wrapper):
    """Costs the distance from the action to the observation: 50 an episode for standing still."""

    def __init__(self):
        super().__init__(IdentityEnvBox())

    def step(self, action):
        miss = abs(action - self.env.state).item()
        observation, _, *rest = self.env.step(action)
        return observation, -miss, *rest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "steps", "arguments"),
    [
        (DDPG, 400, REPLAY | {"action_noise": NormalActionNoise([0.0], [0.3])}),
        (SAC, 400, REPLAY | {"use_sde": True, "ent_coef": "linear:0.1,0.01"}),
        (SAC, 500, REPLAY | {"n_steps": 3, "ent_coef": 0.01}),
        (PPO, 4096, ROLLOUT | {"use_sde": True, "sde_sample_freq": 1}),
    ],
)
def test_following(kind, steps, arguments):
    model = kind("MlpPolicy", Follow(), **arguments).learn(steps)
    assert evaluate_policy(model, make_vec_env(Follow, seed=1), 2)[0] > -15


@pytest.mark.slow
def test_hindsight_sets_bits_that_chance_seldom_would():
    def make():
        return BitFlippingEnv(12)

    arguments = REPLAY | {"gamma": 0.9, "target_update_interval": 100, "train_freq": 1, "batch_size": 128}
    arguments["policy_kwargs"] = {"net_arch": [128]}
    model = DQN("MultiInputPolicy", make_vec_env(make, 4), replay_buffer_class=HerReplayBuffer, **arguments)
    # The best return is about -5. With the plain buffer it stays at -12.
    assert evaluate_policy(model.learn(5000), make_vec_env(make, seed=1), 40)[0] > -8


@pytest.mark.parametrize(("frequency", "changes"), [(-1, [8]), (3, [3, 6, 8, 11, 14])])
@pytest.mark.parametrize("kind", [PPO, SAC])
def test_gsde_holds_its_noise_between_draws(kind, frequency, changes):
    seen = []

    def note(local, _):
        seen.append(local["actions"].item())
        return True

    still = gymnasium.wrappers.TransformObservation(IdentityEnvBox(), np.ones_like, None)
    length = {"n_steps": 8, "batch_size": 8} if kind is PPO else {"train_freq": 8, "use_sde_at_warmup": True}
    kind("MlpPolicy", still, 0, use_sde=True, sde_sample_freq=frequency, seed=0, **length).learn(16, note)
    assert (np.flatnonzero(np.diff(seen)) + 1).tolist() == changes
