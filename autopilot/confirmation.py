"""The test of a campaign's finalist against its baseline on fresh seeds, and the verdict."""

from __future__ import annotations

import math
from dataclasses import dataclass

from autopilot import sequential
from autopilot.ledger import (
    CONTROL,
    FINALIST,
    NON_HYPERPARAMETER_KEYS,
    SEED,
    STEPS,
    Arm,
    Ledger,
    Trial,
    time_of_a_miss,
)
from autopilot.sequential import RISK, Difference, Stage


@dataclass(frozen=True)
class Verdict:
    improved: bool
    summary: str
    champion: Arm
    baseline: Arm
    finalist: Arm | None = None
    gain: tuple[float, float, float] | None = None
    """The finalist's mean minus the baseline's, with its 95% interval. With a target, in seconds."""
    method: str = ""
    """How the test was made, in a sentence or two."""


@dataclass(frozen=True)
class Confirmation:
    ledger: Ledger

    def advance(self, affordable: float = math.inf, at_once: int = 1) -> None:
        """Ends the search, and adds the test's next trials unless it is decided.

        Finalist and baseline take turns, on fresh seeds. There is time for `affordable` more of each.
        """
        ledger = self.ledger
        ledger.search_closed, done = True, len(self._arm(FINALIST).trials)
        finalist = self._arm(FINALIST) if done else ledger.challenger()
        if finalist is None or not ledger.tests or (done and self._is_decided()):
            return
        seeds = ledger.test_seeds
        if ledger.confirm is None:
            most = int(min(seeds, done + affordable))
            if (stage := sequential.next_stage(ledger.stages, most, at_once)) is None:
                return
            ledger.stages.append(stage)
            seeds = stage.seeds
        elif 2 * affordable < seeds:  # sure to be cut short, which would only cost the leader its place
            return
        # In a race to a target, fewer steps may be part of the gain, so there the baseline keeps its own.
        shared = {
            name: value
            for name, value in finalist.changes.items()
            if name in NON_HYPERPARAMETER_KEYS and (name != STEPS or ledger.target is None)
        }
        for number in range(done + 1, seeds + 1):
            for role, changes, label in (
                (FINALIST, finalist.changes, "finalist"),
                (CONTROL, shared, "baseline"),
            ):
                reason = f"The test: the {label} on fresh seed {number}" + (
                    f" of {ledger.confirm}." if ledger.confirm else "."
                )
                patch = finalist.patch if role == FINALIST else None
                ledger.trials.append(Trial(role, changes | {SEED: ledger.fresh_seed()}, reason, patch=patch))

    def reset(self) -> None:
        """Discards the test's results so far, keeping its arms and the seeds of its first stage."""
        ledger = self.ledger
        del ledger.stages[1:]
        tested = [trial for trial in ledger.trials if trial.role in (CONTROL, FINALIST)]
        again = tested[: 2 * self._stage.seeds]
        ledger.trials = ledger.searched + [Trial(t.role, t.changes, t.reason, patch=t.patch) for t in again]

    def _arm(self, role: str) -> Arm:
        return Arm([trial for trial in self.ledger.trials if trial.role == role])

    @property
    def _stage(self) -> Stage:
        ledger = self.ledger
        return ledger.stages[-1] if ledger.stages else Stage(ledger.test_seeds, RISK, ledger.test_seeds)

    def _difference(self) -> Difference | None:
        """Finalist minus baseline. None unless every run of the test has a score."""
        # Testing only the runs that scored would favour whichever arm fails on its bad seeds.
        arms = self._arm(FINALIST), self._arm(CONTROL)
        if any(len(arm.scores) < self._stage.seeds for arm in arms):
            return None
        if self.ledger.target is None:
            return Difference.of(*(arm.scores for arm in arms))
        miss = time_of_a_miss(arms[0].trials + arms[1].trials)
        return Difference.of(*([miss if s is None else s for s in arm.reached] for arm in arms))

    def _gain(self, difference: Difference) -> Difference:
        """Above zero if the finalist is the better."""
        sign = self.ledger.sign if self.ledger.target is None else -1
        return difference._replace(mean=sign * difference.mean)

    def _passes(self, difference: Difference) -> bool:
        return self._gain(difference).interval(self._stage.level)[1] > 0

    def _is_decided(self) -> bool:
        difference = self._difference()
        return (
            difference is None
            or self._passes(difference)
            or sequential.is_hopeless(self._gain(difference), self._stage)
        )

    def verdict(self) -> Verdict:
        ledger = self.ledger
        finalist, control = self._arm(FINALIST), self._arm(CONTROL)
        first = Arm(ledger.trials[:1])
        unpatched = (arm for arm in ledger.ranked_arms() if not arm.patch)
        baseline = next((arm for arm in unpatched if arm.changes == first.changes), first)
        if not finalist.trials:
            return Verdict(False, f"unconfirmed: {self._why_untested()}", ledger.leader(), baseline)
        if (difference := self._difference()) is None:
            champion = control if control.scores else baseline
            return Verdict(False, self._why_incomplete(finalist, control), champion, control, finalist)
        gain, method = difference.interval(self._stage.level), self._method()
        if self._passes(difference):
            won = "beat" if ledger.target is None else "reached the target sooner than"
            return Verdict(
                True, f"confirmed: the finalist {won} the baseline", finalist, control, finalist, gain, method
            )
        win = "beat" if ledger.target is None else "reach the target sooner than"
        summary = f"not confirmed: the finalist did not clearly {win} the baseline on fresh seeds"
        return Verdict(False, summary, control, control, finalist, gain, method)

    def _method(self) -> str:
        stage, counts = self._stage, [str(stage.seeds) for stage in self.ledger.stages]
        method = f"Welch's test on {stage.seeds} fresh seeds an arm, one-sided at 2.5%"
        if len(counts) > 1 or stage.seeds < stage.most:
            made = " and ".join(filter(None, [", ".join(counts[:-1]), counts[-1]]))
            method += (
                f" over all its stages. It was made after {made} of at most {stage.most} seeds, and its "
                "interval is widened to allow for stopping as soon as the answer is clear"
            )
        if self.ledger.target is not None:
            method += ". A run that never held the target counts as twice the test's longest run"
        return method + "."

    def _why_incomplete(self, finalist: Arm, control: Arm) -> str:
        seeds = self._stage.seeds
        causes = [
            f"{arm.missing} of the {label}'s {seeds} runs {'has' if arm.missing == 1 else 'have'} no score"
            for label, arm in (("finalist", finalist), ("baseline", control))
            if arm.missing
        ]
        outcome = "not confirmed" if causes else "unconfirmed"
        ended = sum(len(arm.scores) + arm.missing for arm in (finalist, control))
        if ended < 2 * seeds:
            causes.append(f"only {ended} of the test's {2 * seeds} runs ended")
        return f"{outcome}: {', and '.join(causes)}"

    def _why_untested(self) -> str:
        ledger = self.ledger
        if ledger.confirm == 0:
            return "the test was turned off"
        if not ledger.tests:
            return f"the test needs a budget of {2 * ledger.test_seeds + 2} runs or more"
        if not ledger.search_closed:
            return "the search did not reach the test"
        if ledger.challenger() is None:
            return "no scored run changed more than its seed, steps or starting point"
        return "there was no time left for the test"
