"""The detached process that runs a campaign. Each step is saved first, so it can be killed at any time."""

from __future__ import annotations

import importlib
import signal
import sys
import threading
import time
import traceback
from collections import deque
from contextlib import nullcontext
from dataclasses import asdict
from functools import cached_property
from itertools import groupby, takewhile
from pathlib import Path
from typing import Protocol

from autopilot import campaign as requests
from autopilot.campaign import ASKING, FINISHED, HALTED, STOPPED, WAITING, Campaign, campaigns_folder
from autopilot.confirmation import Confirmation
from autopilot.fingerprint import changed_files, fingerprint
from autopilot.ledger import BASELINE, Trial
from autopilot.proposals import MAX_TRIALS, Halt, ProposalValidator
from autopilot.report import write_report
from autopilot.trials import CAMPAIGN_STOPPED, Trials
from autopilot.wording import describe_setting
from engines.util.dotted_keys import nest
from engines.util.files import to_json
from lab import formatting
from lab.config.recipes import Recipe
from lab.errors import LabError
from lab.scheduling import capacity, control, follow
from lab.scheduling.placement import resolve_on
from lab.store import labbook, rejections
from lab.store.rejections import Rejection
from lab.store.relocation import WorkspaceHandle
from lab.store.run import FAILED, Run
from lab.store.workspace import Workspace
from lab.system import disk_space
from lab.system.clock import stay_awake
from lab.system.file_events import wakeups
from lab.system.processes import Identity

PROPOSERS = {
    "search": ("autopilot.proposers.search", "Searcher"),
    "agent": ("autopilot.proposers.agent", "Agent"),
    "watch": ("autopilot.proposers.inbox", "Watch"),
}
MAX_CONSECUTIVE_FAILURES = 5
SAVE_SECONDS = 10.0
DISK_POLL_SECONDS = 2.0


class WorkspaceMoved(Exception):
    """The workspace was moved, so every path that the driver holds is stale."""


class Proposer(Protocol):
    def propose(self) -> list[Trial]:
        """Checked trials, no more than the ledger has room for; none if interrupted."""

    def commit(self) -> None:
        """Saves the campaign with its new trials, then deletes the proposer's crash-recovery files."""


class Driver:
    def __init__(self, handle: WorkspaceHandle, campaign: Campaign) -> None:
        self.handle, workspace = handle, handle.workspace
        self.workspace, self.campaign, self.ledger = workspace, campaign, campaign.ledger
        self._load_baseline()
        self._clocks, self._saved_at = (time.monotonic(), time.time()), time.monotonic()
        self.trials.reopen_failed_baseline()
        self._ended_before_start = len(self.ledger.trials) - len(self.ledger.pending)
        self._signalled = False

    def _load_baseline(self) -> None:
        baseline = resolve_on(self.workspace, Recipe.saved_in(self.campaign.dir), self.campaign.plan.on)
        self.validator = ProposalValidator(self.workspace, self.campaign, baseline)
        self.trials = Trials(self.validator)

    @cached_property
    def proposer(self) -> Proposer:
        module, name = PROPOSERS[self.campaign.plan.proposer]
        proposer: Proposer = getattr(importlib.import_module(module), name)(self.validator, self._interrupted)
        return proposer

    def drive(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_signalled", True))
        try:
            if self.campaign.has_request(requests.ACCEPT_CHANGES):
                self._accept_changes()
            self._check_code()
            self.validator.baseline.require_ok()
            state, reason = self._advance_to_the_end()
        except (Halt, LabError) as halt:
            state, reason = HALTED, str(halt)
        except Exception as error:
            if disk_space.is_disk_full(error) or self.handle.moved:
                raise
            traceback.print_exc()
            state, reason = HALTED, f"{type(error).__name__}: {error}"
        self._raise_if_moved()
        self._end(state, reason)

    def _advance_to_the_end(self) -> tuple[str, str]:
        ticks = wakeups([self.workspace.internals, self.campaign.dir], threading.Event(), 0.5)
        for idle, stretch in groupby(ticks, lambda _: self._waits_for_the_user()):
            with nullcontext() if idle else stay_awake():
                for _ in stretch:
                    if ending := self._advance():
                        return ending
        return FINISHED, ""

    def _waits_for_the_user(self) -> bool:
        campaign = self.campaign
        answered = any(map(campaign.has_request, (requests.APPROVE, requests.REJECT)))
        asking = campaign.awaiting_approval and campaign.has_request(requests.ASK) and not answered
        return bool(asking) or campaign.has_request(requests.PAUSE)

    def _raise_if_moved(self) -> None:
        if self.handle.moved:
            raise WorkspaceMoved

    def _advance(self) -> tuple[str, str] | None:
        """Does all that can be done now. Returns the state and the reason once the campaign is over."""
        campaign, ledger = self.campaign, self.ledger
        while True:
            self._raise_if_moved()
            self._seconds_left()
            self._collect()
            if self._signalled or campaign.has_request(requests.STOP):
                return STOPPED, "stopped on request"
            if self._seconds_left() <= 0:
                return FINISHED, "its time ran out"
            if ledger.searching and campaign.budget.must_close:
                ledger.search_closed = True
            if not ledger.searching and not ledger.pending:
                self._check_code()
                Confirmation(ledger).advance(campaign.budget.affordable_seeds, campaign.slots)
                campaign.save()
                if not ledger.pending:
                    return FINISHED, ""
            if campaign.has_request(requests.PAUSE) or not self._start_one():
                return None

    def _collect(self) -> None:
        active = []
        for trial in self.ledger.pending:
            run = self.trials.run_of(trial)
            if run and not run.active:
                changed = self._changed_files()
                if not self.campaign.metric and run.rank:
                    self._take_objective(run)
                self.trials.record_result(trial, run, changed)
                self._check_code(changed)
            elif run:
                active.append(run)
                if self.campaign.plan.proposer == "search":
                    self.trials.stop_if_behind(trial, run)
        control.recover_runs(self.workspace, active)
        self._check_failures()

    def _take_objective(self, run: Run) -> None:
        """From the baseline's run, for a campaign that began without one."""
        campaign = self.campaign
        Recipe.saved_in(campaign.dir).setting(run.request.guessed).save(campaign.dir)
        self._load_baseline()
        if objective := self.validator.baseline.engine.objective:
            campaign.metric, campaign.task, self.ledger.sign = objective.metric, run.task, objective.sign
            campaign.say(f"the objective is {objective.metric} ({objective.goal}), guessed from its name")

    def _start_one(self) -> bool:
        """Queues a trial, or gets one proposed. False if there is nothing to do but wait."""
        campaign, ledger = self.campaign, self.ledger
        baseline = self.trials.run_of(ledger.trials[0])
        slots = campaign.slots = capacity.slots(self.workspace, campaign.plan.on, baseline)
        unqueued = [trial for trial in ledger.pending if self.trials.run_of(trial) is None]
        if len(ledger.pending) - len(unqueued) >= slots:
            return self._set_activity("training")
        if unqueued and not unqueued[0].approved:
            return self._check_approval(unqueued[0])
        if unqueued:
            self._check_code()
            self.trials.queue(unqueued[0])
            return True
        # An agent learns from each result, so only the search proposes while runs are in flight.
        if not ledger.searching or (
            ledger.pending and not (campaign.plan.proposer == "search" and campaign.metric)
        ):
            return self._set_activity("training")
        self._set_activity(WAITING)
        if proposed := self.proposer.propose():
            for trial in proposed:
                trial.approved = not campaign.has_request(requests.ASK)
            ledger.trials += proposed
            self.proposer.commit()
        return True

    def _check_approval(self, trial: Trial) -> bool:
        campaign = self.campaign
        if campaign.has_request(requests.REJECT):
            self._reject(trial, campaign.why_rejected)
        elif campaign.has_request(requests.APPROVE) or not campaign.has_request(requests.ASK):
            trial.approved = True
        else:
            if campaign.activity != ASKING:
                changes = describe_setting(trial.changes, trial.patch)
                campaign.say(f"proposed {changes}; `lab campaign approve {campaign.id}` runs it")
            return self._set_activity(ASKING)
        campaign.request(requests.APPROVE, False)
        campaign.request(requests.REJECT, False)
        campaign.save()
        return True

    def _reject(self, trial: Trial, why: str) -> None:
        text, outcome = to_json(nest(trial.changes)), "rejected by the user" + (f": {why}" if why else "")
        self.ledger.trials = [other for other in self.ledger.trials if other is not trial]
        rejections.record(self.workspace, Rejection(text, why, trial.reason, self.campaign.task))
        self.validator.save_refused(text, outcome)
        labbook.append(
            self.workspace, "proposal rejected", describe_setting(trial.changes, trial.patch), outcome
        )

    def _set_activity(self, activity: str) -> bool:
        changed = activity != self.campaign.activity
        if changed or time.monotonic() - self._saved_at > SAVE_SECONDS:
            self.campaign.activity, self._saved_at = activity, time.monotonic()
            self.campaign.save()
        if changed and activity == ASKING:
            self.campaign.post_event(self.workspace)
        return False

    def _interrupted(self) -> bool:
        asked = any(map(self.campaign.has_request, (requests.STOP, requests.PAUSE)))
        return asked or self._signalled or self._seconds_left() <= 0 or self.campaign.budget.must_close

    def _seconds_left(self) -> float:
        # The monotonic clock stops while the machine sleeps, and the wall clock may be set back.
        before, self._clocks = self._clocks, (time.monotonic(), time.time())
        self.campaign.seconds += max(now - then for now, then in zip(self._clocks, before, strict=True))
        return (self.campaign.plan.max_seconds or float("inf")) - self.campaign.seconds

    def _changed_files(self) -> list[str]:
        current = fingerprint(self.workspace, self.validator.baseline)
        self._raise_if_moved()  # after a move, every file would look changed
        return changed_files(self.campaign.fingerprint, current)

    def _accept_changes(self) -> None:
        """The verdict depends only on the confirmation test, so only that is rerun on the new code."""
        campaign, ledger = self.campaign, self.ledger
        current = fingerprint(self.workspace, self.validator.baseline.require_ok())
        if changed := changed_files(campaign.fingerprint, current):
            Confirmation(ledger).reset()
            campaign.fingerprint = current
            self._ended_before_start = len(ledger.trials) - len(ledger.pending)
            campaign.accepted_changes.append(self._ended_before_start)
            campaign.save()
            about = f"campaign {campaign.id} goes on with {len(changed)} changed file(s)"
            campaign.say(about)
            labbook.append(self.workspace, "code changes accepted", about, details="\n".join(changed))
        campaign.request(requests.ACCEPT_CHANGES, False)

    def _check_code(self, changed: list[str] | None = None) -> None:
        if changed := changed or self._changed_files():
            raise Halt(
                f"the code that trains and scores changed: {', '.join(changed[:5])}; "
                "restore it and continue, add --accept-changes to go on with it (as after an upgrade), "
                "or start a new campaign"
            )

    def _check_failures(self) -> None:
        ended = [trial for trial in self.ledger.trials if trial.state]
        for trial in ended:
            if trial.role == BASELINE and trial.score is None:
                raise Halt(f"the baseline has no score; `lab show {trial.run_id}` says why")
        failed = list(takewhile(lambda trial: trial.state == FAILED, ended[self._ended_before_start :][::-1]))
        # An agent hears that its patch is broken only once all the trials that it proposed on it have ended.
        tries = len({trial.patch or trial.run_id for trial in failed})
        if tries >= MAX_CONSECUTIVE_FAILURES or len(failed) > MAX_TRIALS:
            raise Halt(f"{len(failed)} runs in a row failed; `lab show {failed[0].run_id}` says why")

    def _end(self, state: str, reason: str) -> None:
        campaign = self.campaign
        stopped = self.trials.stop_all(CAMPAIGN_STOPPED)
        deque(follow.until_ended(self.workspace, stopped), 0)
        if self.validator.baseline.checked and (changed := self._changed_files()):
            for trial in self.ledger.pending:
                run = self.trials.run_of(trial)
                # A run that an earlier stop ended was checked then, before the code changed.
                if run and (
                    run.id in (one.id for one in stopped) or CAMPAIGN_STOPPED not in (run.reason or "")
                ):
                    self.trials.record_result(trial, run, changed)
        self._seconds_left()
        # Saved only after the report, which must be there once anyone sees that the campaign has ended.
        campaign.state, campaign.reason, campaign.activity = state, reason, ""
        verdict = campaign.verdict
        if self.validator.baseline.ok:
            report = write_report(self.validator)
            campaign.say("\n" + report if state == FINISHED else f"the report so far is in {campaign.dir}")
        campaign.say(f"campaign {state}" + (f": {reason}" if reason else ""))
        score = (
            f"{campaign.metric} {formatting.with_interval(verdict.champion.mean, verdict.champion.interval)}"
        )
        again = f"lab run campaigns/{campaign.id}/champion.json"
        if verdict.champion.patch and (run_id := verdict.champion.trials[0].run_id):
            again = f"lab rerun {run_id}"  # which has the patch, and scores without it
        labbook.append(
            self.workspace,
            f"campaign {state}",
            f"{campaign.baseline}, {campaign.progress} runs" + (f": {reason}" if reason else ""),
            verdict.summary + (f"; {score}" if verdict.champion.scores else ""),
            again if state == FINISHED else campaign.continuing,
        )
        campaign.save()
        campaign.post_event(self.workspace)


def main(root: str, campaign_id: str) -> None:
    """After a workspace move or a full disk, restarts from the saved record, as after a crash."""
    handle = WorkspaceHandle(Workspace(Path(root), unattended=True))
    with handle.workspace.lock(campaign_id):
        while True:
            try:
                return _drive(handle, campaign_id)
            except Exception as error:
                if disk_space.is_disk_full(error):
                    signal.signal(signal.SIGTERM, signal.SIG_DFL)
                    time.sleep(DISK_POLL_SECONDS)
                elif not handle.follow():
                    raise


def _drive(handle: WorkspaceHandle, campaign_id: str) -> None:
    campaign = Campaign.read(campaigns_folder(handle.workspace) / campaign_id)
    if campaign.state == requests.RUNNING:
        campaign.driver = asdict(Identity.own())
        campaign.save()
        Driver(handle, campaign).drive()


if __name__ == "__main__":
    main(*sys.argv[1:])
