"""The kernels against autograd, which test_learner.py holds to the paper."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from engines.common.interfaces import Transition
from engines.gym.normaliser import Normaliser
from engines.td3.learner import Td3
from engines.td3.settings import Actor, Critic, Train

pytestmark = pytest.mark.needs("numba")
ENVS = SimpleNamespace(count=8, input_size=5, action_size=3, opponent_action_size=2)


def learner(compiled, critic=(), normalised=False, spare_core=False, **train):
    from engines.td3.compiled import CompiledTd3

    torch.manual_seed(0)
    train = {"buffer_size": 200, "batch_size": 32, "warmup_steps": 64, "steps_per_update": 8.0, **train}
    tables = {
        "train": Train(**{"lr_actor": 3e-3, "lr_critic": 3e-3, "tau": 0.1, **train}),
        "actor": Actor(hidden_size=[24, 12]),
        "critic": Critic(**{"hidden_size": 16, **dict(critic)}),
    }
    config = {name: table.model_dump() for name, table in tables.items()}
    arguments = config, ENVS, "cpu", Normaliser(5, 0.9) if normalised else Normaliser()
    return CompiledTd3(*arguments, spare_core) if compiled else Td3(*arguments)


def play(td3, steps, own_actions=False, reward_scale=3):
    rng = np.random.default_rng(len(td3.replay))
    for _ in range(steps):
        inputs, reached = (rng.normal(1, 2, (8, 5)).astype(np.float32) for _ in range(2))
        actions, rivals = (rng.uniform(-1, 1, (8, width)).astype(np.float32) for width in (3, 2))
        actions = td3.explore(inputs, None) if own_actions else actions
        first, ended, cut = rng.random((3, 8)) < 0.1
        rewards = (reward_scale * rng.normal(size=8)).astype(np.float32)
        step = Transition(inputs, first, actions, rewards, ended, cut, reached, rivals)
        td3._normaliser.observe(step)
        td3.remember(step)
        td3.learn(0.75)
    return td3


@pytest.mark.parametrize(
    ("critic", "train"),
    [
        ({}, {}),
        ({"num_layers": 1}, {"max_grad_norm": 0.0, "policy_freq": 3, "batch_size": 7}),
        ({"activation": "silu"}, {"q_clip_mode": "soft", "q_clip": 2.0, "passivity_penalty": 2.0}),
        (
            {"sees_both_actions": True},
            {"q_clip_mode": "hard", "q_clip": 2.0, "n_step": 3, "target_noise": 1.0},
        ),
        ({"bins": 11, "value_min": -2.0, "value_max": 4.0}, {"passivity_penalty": 2.0, "normalised": True}),
        (
            {"bins": 32, "activation": "hardswish", "num_layers": 3, "input_gain": 3.0},
            {"twin_target": "mean", "saturation_penalty": 0.5, "policy_freq": 1, "final_lr_scale": 0.1},
        ),
    ],
)
def test_kernels_make_the_updates_that_autograd_makes(critic, train):
    plain, fast = (play(learner(compiled, critic, **train), 20) for compiled in (False, True))
    assert plain.updates == 12
    torch.testing.assert_close(fast.state(), plain.state(), atol=2e-5, rtol=1e-4)
    assert fast.metrics() == pytest.approx(plain.metrics(), rel=1e-4, abs=1e-5)


def test_many_updates_in_a_call_are_those_of_one_call_each():
    from engines.td3 import kernels

    together, apart = (play(learner(True, policy_freq=3), 8) for _ in range(2))
    chosen, noise = torch.randint(64, (7, 32)).numpy(), torch.randn(7, 32, 3).numpy()
    scaling = kernels.Scaling(*np.zeros((2, 0), np.float32), 1.0)
    kernels.update(together._model, chosen, noise, scaling, 0, 1.0)
    for done in range(7):
        kernels.update(apart._model, chosen[done : done + 1], noise[done : done + 1], scaling, done, 1.0)
    torch.testing.assert_close(together.state(), apart.state(), atol=0, rtol=0)
    assert together.actor.steps == 2


def test_a_second_core_changes_no_number(request):
    torch.set_flush_denormal(True)  # as a job does
    request.addfinalizer(lambda: torch.set_flush_denormal(False))
    settings = {"normalised": True, "steps_per_update": 0.1}
    alone, helped = (play(learner(True, spare_core=spare, **settings), 30, True) for spare in (False, True))
    assert alone.updates > 1500
    torch.testing.assert_close(helped.state(), alone.state(), atol=0, rtol=0)
    assert torch.equal(helped.replay_state()["rows"], alone.replay_state()["rows"])


@pytest.mark.parametrize("compiled_first", [False, True])
def test_either_learner_goes_on_from_what_the_other_saved(compiled_first):
    quiet = {"exploration_noise": 0.0}
    first, second = play(learner(compiled_first, **quiet), 12), learner(not compiled_first, **quiet)
    second.restore(first.weights(), first.state(), first.replay_state())
    inputs = np.ones((8, 5), np.float32)
    expected = first.actor.online(torch.from_numpy(inputs)).tanh().detach().numpy()
    assert second.explore(inputs, None) == pytest.approx(expected, abs=1e-6)
    for td3 in (first, second):
        torch.manual_seed(1)
        play(td3, 6)
    torch.testing.assert_close(second.state(), first.state(), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("critic", [{}, {"bins": 8}])
def test_a_nan_reward_shows_in_the_loss_and_the_weights(critic):
    td3 = play(learner(True, critic, q_clip_mode="hard"), 12, reward_scale=np.nan)
    assert np.isnan(td3.metrics()["critic/loss"])
    assert td3.weights()["output_layer.weight"].isnan().any()
