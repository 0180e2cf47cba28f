"""The task that hindsight experience replay was introduced on (Andrychowicz et al., 2017)."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.preprocessing import Space
from engines.mlx_baselines.common.refusals import Invalid

SIDE = 36


class BitFlippingEnv(gymnasium.Env[Any, Any]):
    """Each step costs 1 until every bit is set. The bits show as a vector, as one number, or as pixels.

    An action flips one bit, or if `continuous` each bit whose number is above 0.
    """

    def __init__(
        self,
        n_bits: int = 10,
        continuous: bool = False,
        max_steps: int | None = None,
        discrete_obs_space: bool = False,
        image_obs_space: bool = False,
        channel_first: bool = True,
        render_mode: str = "human",
    ) -> None:
        if discrete_obs_space and image_obs_space:
            raise Invalid("both discrete_obs_space and image_obs_space are set; choose one")
        shown: Space = spaces.Discrete(2**n_bits) if discrete_obs_space else spaces.MultiBinary(n_bits)
        if image_obs_space:
            shown = spaces.Box(0, 255, (1, SIDE, SIDE) if channel_first else (SIDE, SIDE, 1), np.uint8)
        self._shown, self.render_mode = shown, render_mode
        self.observation_space = spaces.Dict(
            dict.fromkeys(("observation", "achieved_goal", "desired_goal"), shown)
        )
        self.action_space = spaces.Box(-1, 1, (n_bits,)) if continuous else spaces.Discrete(n_bits)
        self.continuous, self.max_steps = continuous, max_steps or n_bits
        self.desired_goal = np.ones(n_bits, np.int8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.np_random.integers(2, size=len(self.desired_goal), dtype=np.int8)
        self.current_step = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.state[action > 0 if self.continuous else action] ^= 1
        self.current_step += 1
        solved = np.array_equal(self.state, self.desired_goal)
        return (
            self._observation(),
            solved - 1.0,
            solved,
            self.current_step >= self.max_steps,
            {"is_success": solved},
        )

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        """For one goal or a batch."""
        differs = np.not_equal(achieved_goal, desired_goal).reshape(-1, np.prod(self._shown.shape or 1))
        return -differs.any(axis=1).astype(np.float32)

    def render(self) -> Any:
        if self.render_mode == "rgb_array":
            return self.state.copy()
        print(self.state)
        return None

    def _observation(self) -> dict[str, Any]:
        bits = {"observation": self.state, "achieved_goal": self.state, "desired_goal": self.desired_goal}
        return {key: self._show(value) for key, value in bits.items()}

    def _show(self, bits: Any) -> Any:
        if isinstance(self._shown, spaces.Discrete):
            return int(bits @ 2 ** np.arange(len(bits)))
        if isinstance(self._shown, spaces.Box):
            image = np.zeros(self._shown.shape, np.uint8)
            image.flat[np.flatnonzero(bits)] = 255
            return image
        return bits.copy()
