"""One game at a time, with the official package's interface, on the fast simulator."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from engines.envs.hockey import bots, rules
from engines.envs.hockey.games import FastGames
from engines.envs.hockey.rules import ACTIONS, FAST_PUCK, GOAL_REWARD, HOLD_STEPS, OBSERVATIONS, Floats, Mode
from engines.envs.randomness import generator_from

Info = dict[str, Any]
Step = tuple[Floats, float, bool, bool, Info]


class HockeyEnv(gymnasium.Env[Floats, Any]):
    """Both players' actions go in, one after the other. As in the official game, a draw is `terminated`."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 50}  # type: ignore[misc]

    def __init__(
        self,
        keep_mode: bool = True,
        mode: Mode | int | str = Mode.NORMAL,
        verbose: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self.verbose, self.render_mode = verbose, render_mode
        self.mode = mode
        self.num_actions = ACTIONS if keep_mode else ACTIONS - 1
        self.observation_space = spaces.Box(-np.inf, np.inf, (OBSERVATIONS if keep_mode else 16,), np.float32)
        self.action_space = spaces.Box(-1, 1, (2 * self.num_actions,), np.float32)
        self.discrete_action_space = spaces.Discrete(7)
        self.one_starts = True
        self._games = FastGames(1, self.mode, bool(keep_mode), None)
        HockeyEnv.reset(self, one_starting=True)

    @property
    def keep_mode(self) -> bool:
        return self._games.keep_mode

    @keep_mode.setter
    def keep_mode(self, value: bool) -> None:
        self._games.keep_mode = bool(value)

    @property
    def mode(self) -> Mode:
        """Takes effect at the next reset."""
        return self._mode

    @mode.setter
    def mode(self, value: Any) -> None:
        value = getattr(value, "name", value)
        try:
            self._mode = Mode[value] if isinstance(value, str) else Mode(value)
        except (KeyError, ValueError):
            raise ValueError(
                f"{value!r} is not a mode; use 0, 1, 2 or {', '.join(Mode.__members__)}"
            ) from None

    @property
    def done(self) -> bool:
        return bool(self._games.over[0])

    @property
    def winner(self) -> int:
        return int(self._games.winners[0])

    @property
    def time(self) -> int:
        return int(self._games.state["time"][0])

    @property
    def max_timesteps(self) -> int:
        return rules.time_limit(self._games.mode)

    def seed(self, seed: int | None = None) -> list[int]:
        gymnasium.Env.reset(self, seed=seed)
        return [self.np_random_seed]

    def reset(
        self,
        one_starting: bool | None = None,
        mode: Mode | int | str | None = None,
        seed: int | None = None,
        options: Info | None = None,
    ) -> tuple[Floats, Info]:
        """The serve alternates, unless `one_starting` or a seed decides it."""
        super().reset(seed=seed)
        if mode is not None:
            self.mode = mode
        if one_starting is None:
            one_starting = not self.one_starts if seed is None else seed % 2 == 0
        self.one_starts = bool(one_starting)
        self._games.mode = self.mode
        self._games.generator = generator_from(int(self.np_random.integers(2**63)))
        self._games.reset(np.zeros(1, np.int64), np.array([not one_starting], np.int64))
        return self._observation(0), self._info(0)

    def step(self, action: ArrayLike) -> Step:
        given, already_done = np.asarray(action, np.float32).ravel(), self.done
        if len(given) < 2 * self.num_actions or np.isnan(given).any():
            raise ValueError(f"step takes {self.num_actions} numbers for each player, and got {given}")
        actions = np.zeros((1, 2, ACTIONS), np.float32)
        actions[0, :, : self.num_actions] = given[: 2 * self.num_actions].reshape(2, -1)
        self._games.step(actions)
        info = self._info(0)
        return self._observation(0), 0.0 if already_done else self.get_reward(info), self.done, False, info

    def obs_agent_two(self) -> Floats:
        return self._observation(1)

    def get_info_agent_two(self) -> Info:
        return self._info(1)

    def get_reward(self, info: Info) -> float:
        return float(GOAL_REWARD * self.winner + info["reward_closeness_to_puck"])

    def get_reward_agent_two(self, info_two: Info) -> float:
        return float(-GOAL_REWARD * self.winner + info_two["reward_closeness_to_puck"])

    def set_state(self, state: ArrayLike) -> None:
        """Goes back to an observation of player one's, also from after a goal."""
        size, given = len(self._observation(0)), np.asarray(state, np.float32).ravel()
        if len(given) < size or not np.isfinite(given).all():
            raise ValueError(f"a state is an observation of {size} finite numbers, and this is {given}")
        padded = np.pad(given[:size], (0, OBSERVATIONS - size))
        self._games.set_state(padded[None])
        if self.winner:
            self._games.winners[0], self._games.over[0] = 0, self.time > self.max_timesteps
        # Whoever holds the puck touches it already, or a shot would be caught again at once.
        self._games.state["touching"] = int(padded[16] > 0) | int(padded[17] > 0) << 1

    def discrete_to_continous_action(self, discrete_action: int) -> list[float]:
        """0 does nothing; 1 to 6 are -x, +x, -y, +y, -turn and +turn; 7 shoots."""
        moves = [
            float(discrete_action == 2 * axis + 2) - (discrete_action == 2 * axis + 1) for axis in range(3)
        ]
        return [*moves, float(discrete_action == 7)][: self.num_actions]

    def render(self, mode: str = "rgb_array") -> Any:
        """The rink as an array of pixels. It opens no window; `lab watch` shows a run playing."""
        from engines.envs.hockey.scene import rink_scene
        from engines.util.scenes import paint

        return np.asarray(paint(rink_scene(self._games.observations[0, 0]), 600, 480))

    def _observation(self, side: int) -> Floats:
        return self._games.observations[0, side, : OBSERVATIONS if self.keep_mode else 16].copy()

    def _info(self, side: int) -> Info:
        obs = self._games.observations[0, side]
        return {
            "winner": -self.winner if side else self.winner,
            "reward_closeness_to_puck": float(rules.closeness(obs, self.max_timesteps)),
            "reward_touch_puck": float(obs[16] == HOLD_STEPS),
            "reward_puck_direction": float(obs[14]) / (FAST_PUCK * self.max_timesteps),
        }


class BasicOpponent:
    """The weak or the strong bot. Without `rng` it draws from NumPy's global generator."""

    def __init__(self, weak: bool = True, keep_mode: bool = True, *, rng: np.random.Generator | None = None):
        self.weak, self.keep_mode, self._rng = weak, keep_mode, rng
        self.phase = self._uniform(math.pi)

    def act(self, obs: ArrayLike, verbose: bool = False) -> NDArray[np.float64]:
        observation, action = np.ascontiguousarray(obs, np.float64), np.zeros(ACTIONS)
        if observation.ndim != 1 or len(observation) < 16:
            raise ValueError(f"an observation is 16 or 18 numbers, and this has shape {observation.shape}")
        self.phase += self._uniform(0.2)
        bots.decide(observation, bots.GAINS["weak" if self.weak else "strong"], float(self.phase), action)
        return action if self.keep_mode else action[:3]

    def _uniform(self, high: float) -> float:
        return float(self._rng.uniform(0, high) if self._rng else np.random.uniform(0, high))


class HockeyEnv_BasicOpponent(HockeyEnv):
    """Player one against a bot. As `lab/Hockey-v0` it truncates draws, so that learners bootstrap."""

    def __init__(
        self,
        mode: Mode | int | str = Mode.NORMAL,
        weak_opponent: bool = False,
        keep_mode: bool = True,
        render_mode: str | None = None,
        truncate_draws: bool = False,
    ) -> None:
        super().__init__(keep_mode, mode, render_mode=render_mode)
        self.action_space = spaces.Box(-1, 1, (self.num_actions,), np.float32)
        self.opponent: Any = BasicOpponent(weak_opponent, keep_mode, rng=self.np_random)
        self._truncate_draws = truncate_draws

    def reset(
        self,
        one_starting: bool | None = None,
        mode: Mode | int | str | None = None,
        seed: int | None = None,
        options: Info | None = None,
    ) -> tuple[Floats, Info]:
        start = super().reset(one_starting, mode, seed, options)
        if seed is not None and type(self.opponent) is BasicOpponent:
            self.opponent = BasicOpponent(self.opponent.weak, self.keep_mode, rng=self.np_random)
        return start

    def step(self, action: ArrayLike) -> Step:
        if np.size(action) != self.num_actions:
            raise ValueError(f"step takes {self.num_actions} numbers, and got {action!r}")
        obs, reward, over, _, info = super().step(np.append(action, self.opponent.act(self.obs_agent_two())))
        drawn = self._truncate_draws and over and not self.winner
        return obs, reward, over and not drawn, drawn, info
