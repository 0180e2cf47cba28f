"""The kernels against PyTorch and PufferLib's own functions."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from engines.puffer import compat
from engines.puffer.adam import Adam, FlatAdam
from engines.puffer.policy import MlpPolicy

pytestmark = pytest.mark.needs("numba")
SPACES = [Box(-1, 1, (3,)), Box(-1, 1, (1,)), Discrete(4), MultiDiscrete([2, 5, 3])]
ADAM = {"lr": 0.01, "betas": (0.8, 0.9), "eps": 1e-5, "weight_decay": 0.1}


def policies(space, shared=True):
    from engines.puffer.compiled import CompiledPolicy

    compat.trainer_module()
    torch.manual_seed(0)
    env = SimpleNamespace(single_action_space=space, single_observation_space=Box(-9, 9, (2, 3)))
    plain = MlpPolicy(env, 16, 2, 0.5, shared)
    for weights in plain.parameters():
        weights.data += torch.randn_like(weights) / 3
    return plain, (inner := copy.deepcopy(plain)), CompiledPolicy(inner)


def libraries(policy):
    """As PuffeRL sees them while it runs this policy."""
    from engines.puffer.compiled import stand_ins

    plain = {"pufferlib": compat.load(), "torch": torch}
    return SimpleNamespace(**(plain if isinstance(policy, MlpPolicy) else stand_ins()))


@torch.no_grad()
def draw(policy, observations):
    return libraries(policy).pufferlib.pytorch.sample_logits(policy.forward_eval(observations)[0])


def learn(policy, optimiser, observations, actions):
    logits, values = policy(observations)
    _, log_probs, entropy = libraries(policy).pufferlib.pytorch.sample_logits(logits, actions)
    mix = torch.linspace(-0.5, 0.9, len(observations)) * min(1, 50 / len(observations))
    (log_probs @ mix + entropy @ mix.square() + values.flatten().square() @ mix).backward()
    libraries(policy).torch.nn.utils.clip_grad_norm_(policy.parameters(), 5.0)
    optimiser.step()
    optimiser.zero_grad()
    return log_probs, entropy, values


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("space", SPACES, ids=str)
def test_kernels_learn_what_autograd_learns(space, shared):
    plain, inner, fast = policies(space, shared)
    theirs, ours = (
        torch.optim.AdamW(plain.parameters(), **ADAM),
        FlatAdam(fast.flat, inner.parameters(), **ADAM),
    )
    for rows in (48, 7, 9000):
        observations = 3 * torch.randn(rows, 2, 3, dtype=torch.float64)
        actions, drawn_log_probs, _ = draw(fast, observations)
        assert actions.shape == (rows, *space.shape)
        expected = learn(plain, theirs, observations, actions)
        found = learn(fast, ours, observations, actions)
        torch.testing.assert_close([*found, drawn_log_probs], [*expected, expected[0]], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(inner.state_dict(), plain.state_dict(), atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(ours.state_dict()["state"], theirs.state_dict()["state"], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_actions_are_drawn_as_pufferlib_draws_them(space):
    plain, _, fast = policies(space)
    observations = torch.randn(1, 6).repeat(20_000, 1)
    theirs, ours = (draw(policy, observations)[0].numpy() for policy in (plain, fast))
    for level in np.arange(-2, 5, 0.5):
        assert (ours <= level).mean(0) == pytest.approx((theirs <= level).mean(0), abs=0.02)


@pytest.mark.parametrize("flat", [False, True])
def test_adam_goes_on_from_what_pytorchs_saved(flat):
    plain, inner, fast = policies(Discrete(4))
    theirs = torch.optim.AdamW(plain.parameters(), **ADAM)
    observations, actions = torch.randn(8, 6), torch.randint(4, (8,))
    learn(plain, theirs, observations, actions)
    inner.load_state_dict(plain.state_dict())
    ours = FlatAdam(fast.flat, inner.parameters(), **ADAM) if flat else Adam(inner.parameters(), **ADAM)
    ours.load_state_dict(copy.deepcopy(theirs.state_dict()))
    learn(plain, theirs, observations, actions)
    learn(fast if flat else inner, ours, observations, actions)
    torch.testing.assert_close(inner.state_dict(), plain.state_dict(), atol=1e-5, rtol=1e-4)


def test_advantages_are_those_of_numpy():
    from engines.puffer.compiled import advantages

    values, rewards, noise = torch.randn(3, 5, 9)
    inputs, numbers = (values, rewards, (noise > 0.8).float(), noise.flip(0).exp()), (0.9, 0.8, 1.2, 0.7)
    expected = compat.advantages_in_numpy(*inputs, torch.ones(5, 9), *numbers)
    torch.testing.assert_close(advantages(*inputs, torch.ones(5, 9), *numbers), expected)
