"""Files that Stable-Baselines3 saved, and files made to look like them."""

import base64
import copy
import io
import json
import pickle
import sys
import zipfile
from functools import partial

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from engines import mlx_baselines
from engines.mlx_baselines import DQN, PPO, SAC
from engines.mlx_baselines.common.env_util import make_vec_env
from engines.mlx_baselines.common.envs import BitFlippingEnv
from engines.mlx_baselines.common.sb3_files.unpickling import describe
from engines.mlx_baselines.common.sb3_files.values import _tensor, value_of
from engines.mlx_baselines.common.vec_env import VecNormalize

VECTOR, BOX, CHOICE = spaces.Box(-2, 2, (5,)), spaces.Box(-2, 3, (2,)), spaces.Discrete(3)
# Not square, and large enough for the last convolution to leave rows and columns whose order matters.
LAST, FIRST = spaces.Box(0, 255, (44, 52, 3), np.uint8), spaces.Box(0, 255, (2, 52, 44), np.uint8)
MIXED = spaces.Dict([("z", VECTOR), ("image", LAST), ("b", spaces.Discrete(4)), ("c", spaces.MultiBinary(2))])
ROLLOUT = {"n_steps": 8}
REPLAY = {"buffer_size": 40, "learning_starts": 8, "batch_size": 4, "train_freq": 4}
CASES = {
    "ppo": ("PPO", VECTOR, spaces.MultiDiscrete([2, 3]), {}, {"net_arch": {"pi": [8, 4], "vf": [6]}}),
    "ppo gsde": ("PPO", VECTOR, BOX, {"use_sde": True}, {"squash_output": True, "activation_fn": "GELU"}),
    "ppo cnn": ("PPO", LAST, BOX, {}, {"share_features_extractor": False}),
    "ppo flattened image": ("PPO", LAST, BOX, {}, {"net_arch": [4]}),
    "a2c": ("A2C", spaces.Discrete(5), spaces.MultiBinary(3), {}, {"activation_fn": "LeakyReLU"}),
    "a2c adam dict": ("A2C", MIXED, BOX, {"use_rms_prop": False}, {}),
    "dqn cnn": ("DQN", FIRST, CHOICE, {"n_steps": 3}, {}),
    "sac gsde": ("SAC", VECTOR, BOX, {"use_sde": True}, {"net_arch": [8], "n_critics": 3}),
    "sac shared dict": ("SAC", MIXED, BOX, {"ent_coef": 0.1}, {"share_features_extractor": True}),
    "td3": ("TD3", VECTOR, BOX, {}, {"net_arch": {"pi": [8], "qf": [4]}, "activation_fn": "SiLU"}),
    "ddpg": ("DDPG", VECTOR, BOX, {}, {"net_arch": [8]}),
}


@pytest.fixture
def sb3():
    import stable_baselines3

    return stable_baselines3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*mini-batch")
@pytest.mark.parametrize("case", CASES)
def test_a_model_acts_as_it_did_and_trains_on(sb3, noise_env, tmp_path, case):
    import torch

    name, observed, acted, arguments, options = copy.deepcopy(CASES[case])
    policy = "MultiInputPolicy" if "dict" in case else "CnnPolicy" if "cnn" in case else "MlpPolicy"
    if "activation_fn" in options:
        options["activation_fn"] = getattr(torch.nn, options["activation_fn"])
    if name in ("TD3", "DDPG"):
        arguments["action_noise"] = sb3.common.noise.OrnsteinUhlenbeckActionNoise(np.zeros(2), np.ones(2))
    arguments = (ROLLOUT if name in ("PPO", "A2C") else REPLAY) | arguments
    env = noise_env(observed, acted)
    theirs = getattr(sb3, name)(policy, env, seed=0, device="cpu", policy_kwargs=options, **arguments)
    theirs.learn(16)
    with torch.no_grad():  # so that the actions depend visibly on what is seen
        for weights in theirs.policy.parameters():
            weights += 0.02 * torch.randn_like(weights)
    theirs.save(tmp_path / "model")
    ours = getattr(mlx_baselines, name).load(tmp_path / "model", env)
    seen = [observed.sample() for _ in range(8)]
    actions = [[model.predict(each, deterministic=True)[0] for each in seen] for model in (ours, theirs)]
    np.testing.assert_allclose(*actions, atol=2e-5)
    if name == "DQN":
        values = [model.q_net(model.policy.obs_to_tensor(seen[0])[0]).tolist() for model in (ours, theirs)]
        np.testing.assert_allclose(*values, atol=2e-5)
    elif acted == BOX:
        assert np.std(actions[1], axis=0).max() > 1e-3
    before = ours.policy.state_dict()
    assert ours.learn(16, reset_num_timesteps=False).num_timesteps == 32
    assert any((weights != before[name]).any() for name, weights in ours.policy.state_dict().items())
    ours.save(tmp_path / "ours")
    again = type(ours).load(tmp_path / "ours", env)
    np.testing.assert_equal(*(model.predict(seen[0], deterministic=True)[0] for model in (ours, again)))


@pytest.mark.slow
def test_the_next_update_is_the_one_that_they_would_make(sb3, noise_env, tmp_path):
    """It depends on the optimiser's state, the schedule, the replay buffer and the normaliser."""

    def make():
        return noise_env(copy.deepcopy(VECTOR), CHOICE)

    env = sb3.common.vec_env.VecNormalize(sb3.common.env_util.make_vec_env(make))
    rate = sb3.common.utils.LinearSchedule(1e-2, 1e-3, 1.0)
    theirs = sb3.DQN("MlpPolicy", env, rate, device="cpu", **REPLAY).learn(32)
    theirs.save(tmp_path / "model")
    theirs.save_replay_buffer(tmp_path / "replay")
    env.save(tmp_path / "normaliser.pkl")
    ours = DQN.load(tmp_path / "model", VecNormalize.load(tmp_path / "normaliser.pkl", make_vec_env(make)))
    ours.load_replay_buffer(tmp_path / "replay")
    for model in (ours, theirs):
        np.random.seed(0)
        model.train(3, 16)
    for name, weights in theirs.policy.state_dict().items():
        np.testing.assert_allclose(np.array(ours.policy.state_dict()[name]), weights, atol=1e-6, err_msg=name)


@pytest.mark.slow
def test_the_entropy_weight_and_hindsight_carry_over(sb3, tmp_path):
    her = {"replay_buffer_class": sb3.HerReplayBuffer}
    her["replay_buffer_kwargs"] = {"goal_selection_strategy": sb3.her.GoalSelectionStrategy.FINAL}
    theirs = sb3.SAC("MultiInputPolicy", BitFlippingEnv(3, True), **REPLAY, **her).learn(16)
    theirs.save(tmp_path / "model")
    ours, other = (
        SAC.load(tmp_path / "model", BitFlippingEnv(3, True)),
        SAC("MultiInputPolicy", BitFlippingEnv(3, True)),
    )
    other.set_parameters(tmp_path / "model")
    assert ours.log_ent_coef.item() == other.log_ent_coef.item() == theirs.log_ent_coef.item() != 0
    assert ours.actor.state_dict().keys() == theirs.actor.state_dict().keys()
    assert ours.learn(16).replay_buffer.goal_selection_strategy.name == "FINAL"


@pytest.mark.slow
def test_weights_in_the_format_of_early_pytorch(sb3, tmp_path, monkeypatch):
    import torch

    monkeypatch.setattr(torch, "save", partial(torch.save, _use_new_zipfile_serialization=False))
    (theirs := sb3.SAC("MlpPolicy", "Pendulum-v1", **REPLAY).learn(16)).save(tmp_path / "model")
    ours = SAC.load(tmp_path / "model").policy.state_dict()
    for name, weights in theirs.policy.state_dict().items():
        assert ours[name].tolist() == weights.tolist()


@pytest.mark.slow
def test_what_cannot_be_read_is_named(sb3, tmp_path):
    import torch

    class Extractor(sb3.common.torch_layers.FlattenExtractor):
        def forward(self, observations):
            return 2 * observations

    class Policy(sb3.ppo.MlpPolicy):
        pass

    def saved(policy="MlpPolicy", **arguments):
        sb3.PPO(policy, "CartPole-v1", device="cpu", **arguments).save(tmp_path / "model")
        return tmp_path / "model"

    for arguments, said in (
        ({"policy": Policy}, "policy_class holds"),
        ({"policy_kwargs": {"features_extractor_class": Extractor}}, "pass policy_kwargs in custom_objects"),
        ({"policy_kwargs": {"activation_fn": torch.nn.Hardswish}}, "needs torch.nn.*Hardswish"),
        ({"learning_rate": lambda left: left}, "pass learning_rate in custom_objects"),
    ):
        with pytest.raises(ValueError, match=said):
            PPO.load(saved(**arguments))
    assert PPO.load(tmp_path / "model", custom_objects={"learning_rate": 0.5}).lr_schedule(1) == 0.5
    with pytest.raises(ValueError, match="saved by PPO, not A2C"):
        mlx_baselines.A2C.load(saved())
    with pytest.raises(ValueError, match="do not fit"):
        PPO.load(saved(), policy_kwargs={"net_arch": [64]})


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return exec, (f"open({str(self.path)!r}, 'w').close()",)


def model_file(data, weights):
    tensors, file = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(tensors, "w") as archive:
        archive.writestr("archive/data.pkl", weights)
    stored = {name: {":serialized:": base64.b64encode(value).decode()} for name, value in data.items()}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data", json.dumps({"clip_range": 0.2} | stored))
        archive.writestr("policy.pth", tensors.getvalue())
    return file


def test_a_hostile_file_runs_nothing(tmp_path, monkeypatch):
    mark = tmp_path / "ran"
    pickle.loads(payload := pickle.dumps(Touch(mark)))
    mark.unlink()  # it would have run
    (tmp_path / "planted.py").write_text(f"open({str(mark)!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    in_an_array = pickle.dumps(np.array([Touch(mark)], object))
    for hostile in (
        payload,
        b"\x80\x02cplanted\nanything\n.",
        in_an_array,
        cloudpickle.dumps(lambda: mark.touch()),
    ):
        for name in ("observation_space", "policy_class", "policy_kwargs", "learning_rate"):
            with pytest.raises(ValueError, match=f"Pickled code is never run; pass {name} in"):
                PPO.load(model_file({name: hostile}, pickle.dumps({})))
        with pytest.raises(ValueError, match="pickled code is never run"):
            PPO.load(model_file({}, hostile))
        with pytest.raises(ValueError, match="no pickle of Stable-Baselines3's own VecNormalize"):
            VecNormalize.load(io.BytesIO(hostile), make_vec_env("CartPole-v1"))
    with pytest.raises(ValueError, match="damaged"):
        PPO.load(model_file({}, payload[:-3]))
    with pytest.raises(ValueError, match="damaged"):
        PPO.load(model_file({}, pickle.dumps({})))
    assert not mark.exists() and "planted" not in sys.modules


@pytest.mark.parametrize(
    ("offset", "shape", "strides"), [(1, (4,), (1,)), (0, (2,), (99,)), (0, (2,), (-1,))]
)
def test_a_tensor_cannot_reach_outside_its_data(offset, shape, strides):
    with pytest.raises(ValueError, match="outside its data"):
        _tensor(np.zeros(4), offset, shape, strides)


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_spaces_and_arrays_are_read_in_any_protocol(protocol):
    values = [
        MIXED,
        gymnasium.make("CartPole-v1").observation_space,
        spaces.MultiDiscrete([2, 3], start=[1, 0]),
    ]
    array = np.arange(24.0).reshape(2, 3, 4).transpose(2, 0, 1)
    *read, read_array = value_of(describe(pickle.dumps([*values, array], protocol)))
    assert read == values and list(read[0]) == list(MIXED) and (read_array == array).all()
