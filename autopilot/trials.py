"""Runs trials: queues them, records their results, prunes them, and resumes interrupted ones."""

from __future__ import annotations

from contextlib import suppress

from autopilot import editing, looks
from autopilot.curves import LOOKED, PRUNED, Curve, ScoreCurve, should_prune
from autopilot.ledger import BASELINE, CONTROL, FINALIST, LOOK, SEARCH, Trial
from autopilot.proposals import ProposalValidator
from autopilot.wording import describe_setting
from lab import formatting
from lab.errors import LabError
from lab.lifecycle import finalize
from lab.scheduling import control
from lab.scheduling.submit import Submission, prepare_resume, prepare_submission, submit
from lab.store.catalog import Catalog, read_run
from lab.store.relocation import MOVED
from lab.store.run import FINISHED, LOST, RUNNING, SHUT_DOWN, STOPPED, Run
from lab.system import disk_space

CAMPAIGN_STOPPED = "its campaign was stopped"
# A run that keeps crashing its runner must not be retried for ever.
MAX_INTERRUPTIONS = 5
# Stopping a run this late would save little and lose its score.
NEARLY_DONE = 0.9


class Trials:
    def __init__(self, validator: ProposalValidator) -> None:
        self.validator = validator
        self.workspace, self.campaign = validator.workspace, validator.campaign
        self._curves: dict[str, ScoreCurve] = {}
        self._baseline_curve: tuple[str | None, float] | None = None

    def run_of(self, trial: Trial) -> Run | None:
        """None until it is queued. An id without a folder was recorded just before a crash."""
        folder = self.workspace.runs / (trial.run_id or "")
        return read_run(folder) if trial.run_id and folder.is_dir() else None

    def queue(self, trial: Trial) -> None:
        campaign, ledger = self.campaign, self.campaign.ledger
        number = next(index for index, other in enumerate(ledger.trials, 1) if other is trial)
        submission = self._submission(trial)
        submission.why, submission.campaign = trial.reason, campaign.id
        editing.attach_code(self.validator, trial, submission)
        following = f"autopilot run {number + 1}" + (f" of {ledger.runs}" if ledger.runs else "")
        submission.next_step = "the report" if number == ledger.runs else following

        def record(run: Run) -> None:
            trial.run_id = run.id
            campaign.save()

        run = submit(self.workspace, submission, record)
        changes = describe_setting(trial.changes, trial.patch)
        campaign.say(f"run {campaign.out_of_all(number)} {run.id} ({trial.role}): {changes}")
        campaign.say(f"  {formatting.one_line(trial.reason)[:200]}")

    def _submission(self, trial: Trial) -> Submission:
        catalog, on = Catalog(self.workspace), self.campaign.plan.on
        for earlier in filter(None, map(catalog.get, reversed(trial.interrupted))):
            with suppress(LabError):  # without a checkpoint it starts from scratch
                return prepare_resume(catalog, earlier, {}, on=on)
        baseline = catalog.get(self.campaign.ledger.trials[0].run_id or "")
        return prepare_submission(catalog, self.validator.resolve(trial.changes), parent=baseline, on=on)

    def record_result(self, trial: Trial, run: Run, changed_files: list[str]) -> None:
        """Records an ended run's result, or leaves its trial pending if the run was interrupted."""
        finalize.is_closed(run, wait=True)
        # The confirmation test needs all its runs, so there even a manual stop counts as an interruption.
        interrupted = run.state == STOPPED and trial.role in (CONTROL, FINALIST)
        interrupted = interrupted or (run.reason or "").startswith((CAMPAIGN_STOPPED, SHUT_DOWN, MOVED))
        # The run itself may have caused these, so their retries are limited.
        retryable = run.state == LOST or (run.reason or "").startswith(disk_space.DISK_FULL)
        if run.resume and not run.request.finishing:
            trial.parent_checkpoint = run.resume["checkpoint"]
        if changed_files and run.started_at:
            finalize.invalidate_score(self.workspace, run, f"{changed_files[0]} changed while it ran")
            trial.run_id = None
            self.campaign.say(f"  {run.id} is void; its trial runs again once the code is restored")
        elif interrupted or (retryable and len(trial.interrupted) < MAX_INTERRUPTIONS):
            trial.interrupted, trial.run_id = [*trial.interrupted, run.id], None
            self.campaign.say(f"  {run.id} was interrupted, and goes on as a new run")
        else:
            trial.state, trial.seconds, trial.ended_at = run.state, run.seconds, self.campaign.seconds
            if run.state == FINISHED and run.rank:
                trial.score, trial.interval = run.score, run.interval
                trial.rank = [max(part, -1e300) for part in run.rank]
            self._record_curve(trial, run)
            reached = (
                trial.reached is not None and f"at the target after {formatting.duration(trial.reached)}"
            )
            outcome = "; ".join(filter(None, [run.describe_score(), reached or "", run.reason]))
            self.campaign.say(f"  {run.id} {trial.state}: {outcome}")
        self.campaign.save()

    def reopen_failed_baseline(self) -> None:
        """Retries the baseline of a campaign that halted because the baseline had no score."""
        for trial in self.campaign.ledger.trials:
            if trial.role == BASELINE and trial.state and trial.score is None:
                trial.state = trial.run_id = None

    def stop_if_behind(self, trial: Trial, run: Run) -> None:
        """A look is stopped readily, and a whole run of the search only if it is hopeless."""
        if trial.role not in (LOOK, SEARCH) or run.state != RUNNING or run.stop_request.exists():
            return
        if not self._yardstick():
            return
        ledger, steps, curve = self.campaign.ledger, self._steps(run), self._curve(run)
        if not steps or not (points := curve.read()) or points[-1][0] >= NEARLY_DONE * steps:
            return
        if trial.role == LOOK:
            if ledger.target is not None:
                trial.reached = curve.seconds_to(ledger.target, ledger.sign)
            if trial.stop_at or looks.judge(ledger, trial, points, steps, curve.seconds or 0.0):
                control.stop(self.workspace, run, LOOKED)
        elif should_prune(self._signed(run), steps, [*map(self._signed, self._scored_runs())]):
            trial.early_score = looks.level(points, points[-1][0] / steps, steps)
            control.stop(self.workspace, run, PRUNED)

    def _record_curve(self, trial: Trial, run: Run) -> None:
        """Notes what the search needs of an ended run's curve."""
        self._curves.pop(run.id, None)  # it has the run as it was before its score
        ledger, curve = self.campaign.ledger, self._curve(run)
        if not (run.state == STOPPED and (run.reason or "").startswith((LOOKED, PRUNED))):
            trial.role = SEARCH if trial.role == LOOK else trial.role
            trial.stop_at = trial.early_score = None
        # An agent may have changed what the curve means.
        if trial.rank and self.campaign.plan.proposer == "search" and (steps := self._steps(run)):
            looks.record_end(ledger, trial, curve.read(), steps)
        trial.reached = None
        if ledger.target is not None and trial.score is not None:
            trial.reached = curve.seconds_to(ledger.target, ledger.sign)
        del self._curves[run.id]

    def _yardstick(self) -> tuple[str | None, float] | None:
        """The name and the length of the baseline's curve. None until it has ended."""
        baseline = self.campaign.ledger.trials[0]
        if self._baseline_curve is None and baseline.rank and (run := self.run_of(baseline)):
            curve = ScoreCurve(run)
            self._baseline_curve = curve.name, max((step for step, _ in curve.read()), default=0.0)
        return self._baseline_curve

    def _steps(self, run: Run) -> float:
        """Its length. A script that states none is taken to run as long as the baseline did."""
        if steps := run.request.total_steps or (self._yardstick() or (None, 0.0))[1]:
            return steps
        return 0.0 if run.active else max((step for step, _ in self._curve(run).read()), default=0.0)

    def _curve(self, run: Run) -> ScoreCurve:
        if run.id not in self._curves:
            self._curves[run.id] = ScoreCurve(run, (self._yardstick() or (None, 0.0))[0])
        return self._curves[run.id]

    def _signed(self, run: Run) -> Curve:
        return [(step, self.campaign.ledger.sign * value) for step, value in self._curve(run).read()]

    def _scored_runs(self) -> list[Run]:
        """The best few, which are all that pruning compares with."""
        scored = sorted((t for t in self.campaign.ledger.searched if t.rank), key=lambda t: t.rank or [])
        return [run for trial in scored[-3:] if (run := self.run_of(trial))]

    def stop_all(self, reason: str) -> list[Run]:
        runs = [run for trial in self.campaign.ledger.pending if (run := self.run_of(trial)) and run.active]
        control.stop_all(self.workspace, runs, reason)
        return runs
