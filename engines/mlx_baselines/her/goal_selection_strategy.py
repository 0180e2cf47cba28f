"""Which step of its episode gives a transition its goal in hindsight."""

from enum import Enum


class GoalSelectionStrategy(Enum):
    FUTURE = 0
    FINAL = 1
    EPISODE = 2
