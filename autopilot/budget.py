"""Shares a campaign's runs and time among new settings, repeats of the leaders, and the test."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median

from autopilot.ledger import REPEAT, STEPS, Ledger, seeds_for
from autopilot.sequential import FIRST_SEEDS

REPEATING = 0.15
"""The share of the search that goes to repeating its leaders."""
MARGIN = 1.15
"""On the test's time, since runs vary and a stage waits for its slowest."""


@dataclass(frozen=True)
class Budget:
    """As it stands at one moment. `slots` runs train at once, and each takes `handover` more to start."""

    ledger: Ledger
    seconds: float = math.inf
    spent: float = 0.0
    slots: int = 1
    handover: float = 0.0

    @cached_property
    def run_seconds(self) -> float | None:
        """Of a whole run. None until one has been timed."""
        seconds = [trial.seconds for trial in self.ledger.trials if trial.seconds and trial.rank]
        return median(seconds) + self.handover if seconds else None

    @cached_property
    def _tested_seconds(self) -> float | None:
        """Of a run of the test, whose finalist may be far slower than most. None without a finalist."""
        if not self.ledger.tests or (challenger := self.ledger.challenger()) is None:
            return None
        keys = [challenger.trials[0].hyperparameter_key, self.ledger.trials[0].hyperparameter_key]
        if STEPS in challenger.changes and self.ledger.target is None:
            del keys[1]  # the baseline will take the finalist's steps, so its own time says little
        timed = [trial for trial in self.ledger.trials if trial.seconds and trial.rank]
        arms = [[t.seconds or 0.0 for t in timed if t.hyperparameter_key == key] for key in keys]
        return fmean(map(fmean, arms)) + self.handover if all(arms) else None

    def _time_for(self, seeds: int) -> float:
        return math.ceil(2 * seeds / self.slots) * (self._tested_seconds or 0.0)

    @property
    def affordable_seeds(self) -> float:
        """For each arm, in the time that is left."""
        if not self._tested_seconds or self.seconds == math.inf:
            return math.inf
        return (self.seconds - self.spent) // self._tested_seconds * self.slots // 2

    @cached_property
    def test_seconds(self) -> float:
        """What is kept for the test. Nothing if it could no longer be made."""
        ledger = self.ledger
        if not self._tested_seconds or self.affordable_seeds < (ledger.confirm or FIRST_SEEDS):
            return 0.0
        in_time = seeds_for(self.seconds * self.slots / self._tested_seconds / MARGIN)
        return MARGIN * self._time_for(ledger.confirm or min(ledger.test_seeds, in_time))

    @property
    def _search_seconds_left(self) -> float:
        return self.seconds - self.spent - self.test_seconds

    @property
    def must_close(self) -> bool:
        """Whether one more run would take the test's time, or could not end before the campaign does."""
        return self._search_seconds_left < (self.run_seconds or -math.inf) * (1 - 1e-9)

    @property
    def whole_runs(self) -> float:
        """How many more the search has room and time for."""
        room = self.ledger.room
        return min(math.inf if room is None else room, self._whole_runs_in_time)

    @property
    def _whole_runs_in_time(self) -> float:
        return self._search_seconds_left * self.slots / self.run_seconds if self.run_seconds else math.inf

    @property
    def by_time(self) -> bool:
        """Whether time is shorter than the count of runs, so that stopping a run early buys another."""
        return self.ledger.room is None or self._whole_runs_in_time < self.ledger.room

    @property
    def repeating(self) -> bool:
        """Whether the search has come to its last part. One repeat could not tell two leaders apart."""
        if any(trial.role == REPEAT for trial in self.ledger.trials[-1:]) and not self.by_time:
            return True
        if self.by_time and self.run_seconds:
            total = (self.seconds - self.test_seconds) * self.slots / self.run_seconds
        else:
            total = len(self.ledger.searched) + self.whole_runs
        repeats = round(REPEATING * total) if total < math.inf else 0
        # With several slots, the last round starts all at once.
        return repeats >= 2 and self.whole_runs < repeats + (self.slots if self.by_time else 1)
