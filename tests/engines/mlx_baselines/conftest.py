"""These tests hide the C++ compiler, as a new machine would, since each fused kernel takes a second to build.

On a CPU `mx.compile` then does nothing, so a test of what a trace remembers must also be named in
`test_compiled_updates_pass_too`. MLX_TEST_FUSED=1 runs any test with the compiler.
"""

import os
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def full_path(monkeypatch):
    """The PATH that has the compiler."""
    path = os.environ["PATH"]
    if not os.environ.get("MLX_TEST_FUSED"):
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    return path


class Noise(gymnasium.Env):
    """Random observations and rewards in any spaces. Episodes end in turn by themselves and by the clock."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        self.episodes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.steps, self.episodes = 0, self.episodes + 1
        return self.observation_space.sample(), {}

    def step(self, action):
        assert np.asarray(action).astype(self.action_space.dtype)[()] in self.action_space
        self.steps += 1
        over, odd = self.steps == 5, bool(self.episodes % 2)
        info = {"is_success": odd} if over else {}
        return self.observation_space.sample(), self.np_random.normal(), over and odd, over and not odd, info


@pytest.fixture
def noise_env():
    return Noise
