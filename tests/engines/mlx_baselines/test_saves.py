"""What a loaded model can do by itself."""

import io
import sys
from fractions import Fraction
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from engines.mlx_baselines import A2C, DDPG, PPO, SAC
from engines.mlx_baselines.common.env_util import make_vec_env
from engines.mlx_baselines.common.save_util import load_from_pkl, open_path, save_to_pkl
from engines.mlx_baselines.common.vec_env import VecNormalize

TINY = {"policy_kwargs": {"net_arch": [4]}, "seed": 0}
REPLAY = TINY | {"learning_starts": 4, "batch_size": 4, "buffer_size": 50, "train_freq": 4}
EARLIER = Path(__file__).with_name("earlier_saves")


def reloaded(model, **arguments):
    model.save(file := io.BytesIO())
    return type(model).load(file, **arguments)


def test_the_environment_is_rebuilt_with_its_arguments():
    env = make_vec_env("Pendulum-v1", 2, env_kwargs={"g": 3.0, "max_episode_steps": 4})
    loaded = reloaded(A2C("MlpPolicy", env, **TINY))
    assert loaded.get_env() is None
    for model in (loaded.learn(10), reloaded(loaded).learn(10)):
        assert model.get_env().get_attr("g") == [3, 3]
        assert [episode["l"] for episode in model.ep_info_buffer] == [4, 4]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: gymnasium.wrappers.TransformReward(env, abs),
        lambda env: VecNormalize(make_vec_env(lambda: env)),
    ],
)
def test_a_wrapped_environment_is_not_rebuilt_without_its_wrappers(wrap):
    with pytest.raises(ValueError, match=r"wrappers.*pass Pendulum-v1 to load or set_env"):
        reloaded(A2C("MlpPolicy", wrap(gymnasium.make("Pendulum-v1")), **TINY)).learn(5)


def test_an_argument_that_a_save_cannot_hold_does_not_stop_it_loading():
    env = gymnasium.make("Pendulum-v1", g=Fraction(49, 5))
    with pytest.raises(ValueError, match="arguments that were not saved"):
        reloaded(A2C("MlpPolicy", env, **TINY)).learn(5)


def test_a_saved_id_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "named_by_a_file.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    model = A2C("MlpPolicy", "CartPole-v1", **TINY)
    model.env_id = "named_by_a_file:CartPole-v1"
    with pytest.raises(ValueError, match="not registered"):
        reloaded(model).learn(5)
    assert "named_by_a_file" not in sys.modules


def test_an_episode_goes_on_where_it_was_saved():
    model = DDPG("MlpPolicy", "Pendulum-v1", **REPLAY).learn(8)
    loaded = reloaded(model, env=model.get_env(), force_reset=False).learn(4, reset_num_timesteps=False)
    assert (loaded.replay_buffer.observations[0] == model.replay_buffer.next_observations[7]).all()


@pytest.mark.parametrize(("kind", "arguments"), [(A2C, TINY | {"n_steps": 4}), (SAC, REPLAY)])
def test_ent_coef_follows_its_schedule_and_gsde_is_saved(kind, arguments, tmp_path):
    model = kind("MlpPolicy", "Pendulum-v1", ent_coef="linear:0.4,0.2", use_sde=True, **arguments).learn(8)
    assert model.logger.name_to_value["train/ent_coef"] == pytest.approx(0.2)
    model.policy.save(tmp_path / "policy.pkl")
    loaded, policy = reloaded(model), type(model.policy).load(tmp_path / "policy.pkl")
    assert loaded.use_sde and loaded.ent_coef(0.5) == pytest.approx(0.3)
    assert (
        len({each.predict(np.ones(3), deterministic=True)[0].item() for each in (model, loaded, policy)}) == 1
    )


@pytest.mark.parametrize(("kind", "action"), [(PPO, 0.0147239), (SAC, -0.6806778)])
def test_saves_of_an_earlier_release_act_as_they_did_and_train_on(kind, action):
    model = kind.load(EARLIER / kind.__name__.lower(), "Pendulum-v1")
    assert model.predict(np.ones(3), deterministic=True)[0].item() == pytest.approx(action, abs=1e-6)
    if kind is SAC:
        model.load_replay_buffer(EARLIER / "replay.zip")
        assert model.replay_buffer.size() == 16
    assert model.learn(8, reset_num_timesteps=False).num_timesteps == 24


def test_plain_data_is_saved_and_code_is_refused(tmp_path):
    with open_path(tmp_path / "new" / "data", "w", suffix="pkl") as file:
        save_to_pkl(file, {"sizes": (1, 2)})
    assert load_from_pkl(tmp_path / "new" / "data") == {"sizes": (1, 2)}
    with pytest.raises(ValueError, match="not plain data"):
        save_to_pkl(tmp_path / "code", print)
