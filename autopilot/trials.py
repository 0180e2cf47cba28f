"""Runs trials: queues them, records their results, prunes them, and resumes interrupted ones."""

from __future__ import annotations

from contextlib import suppress

from autopilot import editing
from autopilot.curves import PRUNED, ScoreCurve, should_prune
from autopilot.ledger import BASELINE, CONTROL, FINALIST, SEARCH, Trial
from autopilot.proposals import ProposalValidator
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


class Trials:
    def __init__(self, validator: ProposalValidator) -> None:
        self.validator = validator
        self.workspace, self.campaign = validator.workspace, validator.campaign
        self._curves: dict[str, ScoreCurve] = {}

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
        submission.next_step = (
            f"autopilot run {number + 1} of {ledger.runs}" if number < ledger.runs else "the report"
        )

        def record(run: Run) -> None:
            trial.run_id = run.id
            campaign.save()

        run = submit(self.workspace, submission, record)
        changes = formatting.assignments(trial.changes)
        campaign.say(f"run {number}/{ledger.runs} {run.id} ({trial.role}): {changes}")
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
            outcome = "; ".join(filter(None, [run.describe_score(), run.reason]))
            self.campaign.say(f"  {run.id} {trial.state}: {outcome}")
        self.campaign.save()

    def reopen_failed_baseline(self) -> None:
        """Retries the baseline of a campaign that halted because the baseline had no score."""
        for trial in self.campaign.ledger.trials:
            if trial.role == BASELINE and trial.state and trial.score is None:
                trial.state = trial.run_id = None

    def prune_if_behind(self, trial: Trial, run: Run) -> None:
        if (
            trial.role != SEARCH
            or run.state != RUNNING
            or not run.request.total_steps
            or run.stop_request.exists()
        ):
            return
        scored = [other for other in self.campaign.ledger.searched if other.rank]
        finished = [self._curve(other) for other in scored]
        if run.progress.steps < 0.9 * run.request.total_steps and should_prune(
            self._curve(trial), run.request.total_steps, finished
        ):
            control.stop(self.workspace, run, PRUNED)

    def _curve(self, trial: Trial) -> list[tuple[float, float]]:
        run_id = trial.run_id or ""
        if run_id not in self._curves:
            self._curves[run_id] = ScoreCurve(read_run(self.workspace.runs / run_id))
        return [(step, self.campaign.ledger.sign * value) for step, value in self._curves[run_id].read()]

    def stop_all(self, reason: str) -> list[Run]:
        runs = [run for trial in self.campaign.ledger.pending if (run := self.run_of(trial)) and run.active]
        control.stop_all(self.workspace, runs, reason)
        return runs
