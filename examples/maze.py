"""An environment to copy: `lab run examples/maze.py:Maze --for 20s`. It imports nothing of the lab's."""

from typing import Any

import gymnasium
import numpy as np

ROWS = (
    "...#...",
    ".#.#.#.",
    ".#...#.",
    ".#####.",
    "...#..G",
)
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
FLOOR = [(y, x) for y, row in enumerate(ROWS) for x, cell in enumerate(row) if cell != "#"]
GOAL = next(place for place in FLOOR if ROWS[place[0]][place[1]] == "G")


class Maze(gymnasium.Env[int, int]):
    """Walk from a random cell to the goal. `--set env.step_cost=0.05` reaches the constructor."""

    def __init__(self, step_cost: float = 0.01, max_steps: int = 60) -> None:
        self.observation_space = gymnasium.spaces.Discrete(len(FLOOR))
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))
        self.step_cost, self.max_steps = step_cost, max_steps

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        # Drawing from np_random, which this seeds, makes runs and scores repeat.
        super().reset(seed=seed)
        starts = [place for place in FLOOR if place != GOAL]
        self.place, self.steps = starts[self.np_random.integers(len(starts))], 0
        return FLOOR.index(self.place), {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        ahead = tuple(np.add(self.place, MOVES[action]))
        self.place, self.steps = ahead if ahead in FLOOR else self.place, self.steps + 1
        arrived, late = self.place == GOAL, self.steps >= self.max_steps
        # The lab reports is_success as success_rate.
        return FLOOR.index(self.place), arrived - self.step_cost, arrived, late, {"is_success": arrived}
