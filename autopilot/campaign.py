"""A campaign on disk. Only its driver writes the record; other processes create request files."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from statistics import median
from typing import Any

from autopilot.budget import Budget
from autopilot.confirmation import Confirmation, Verdict
from autopilot.ledger import Ledger, Trial
from autopilot.sequential import Stage
from autopilot.wording import describe_setting
from engines.util.files import is_newer, read_object, write_json, write_text
from lab import formatting
from lab.errors import LabError
from lab.lifecycle import events
from lab.lifecycle.events import Event
from lab.parsing.text import decode
from lab.store.workspace import FORMAT, LOCAL, Workspace
from lab.system.processes import Identity, host_name

RUNNING, FINISHED, HALTED, STOPPED = "running", "finished", "halted", "stopped"
# Request files. PAUSE and ASK apply for as long as they exist; the driver removes the others.
PAUSE, ASK, STOP, APPROVE, REJECT = "pause", "ask", "stop", "approve", "reject"
ACCEPT_CHANGES = "accept-changes"
ASKING, WAITING = "waiting for approval", "waiting for a proposal"
RECORD, SPARE = "campaign.json", ".spare.json"
STALE_SECONDS = 120.0
HANDOVER_SECONDS = 1.0


@dataclass
class Plan:
    proposer: str = "search"
    agent: list[str] = field(default_factory=list)
    agent_timeout: float = 600.0
    retries: int = 2
    max_seconds: float | None = None
    max_steps: int | None = None
    on: str = LOCAL


@dataclass
class Campaign:
    dir: Path
    ledger: Ledger
    plan: Plan
    baseline: str = ""
    task: str = ""
    metric: str = ""
    folder: str = ""
    fingerprint: dict[str, str] = field(default_factory=dict)
    accepted_changes: list[int] = field(default_factory=list)
    """For each `--accept-changes`, how many runs had ended by then."""
    state: str = RUNNING
    reason: str = ""
    activity: str = "starting"
    seconds: float = 0.0
    slots: int = 1
    """How many of its runs train at once, as last seen."""
    refusals: int = 0
    agent_token: str | None = None
    driver: dict[str, Any] | None = None

    @classmethod
    def read(cls, folder: Path) -> Campaign:
        try:
            return cls._from_record(folder, read_object(folder / RECORD) or {})
        except (KeyError, TypeError):
            with suppress(KeyError, TypeError):
                return cls._from_record(folder, read_object(folder / SPARE) or {})
        raise LabError(f"{folder / RECORD} is missing or damaged; start a new campaign")

    @classmethod
    def _from_record(cls, folder: Path, record: dict[str, Any]) -> Campaign:
        if is_newer(record, FORMAT):
            raise LabError(f"campaign {folder.name} has format {record['format']}; upgrade lab-cockpit")
        trials = [Trial(**trial) for trial in record["ledger"]["trials"]]
        stages = [Stage(*stage) for stage in record["ledger"].get("stages", [])]
        parts: dict[str, Any] = {
            "ledger": Ledger(**{**record["ledger"], "trials": trials, "stages": stages}),
            "plan": Plan(**record["plan"]),
        }
        known = {part.name for part in fields(cls)}
        return cls(folder, **{name: value for name, value in (record | parts).items() if name in known})

    def save(self) -> None:
        record = asdict(self)
        del record["dir"]
        for name in (SPARE, RECORD):
            write_json(self.dir / name, {"format": FORMAT, **record})

    @property
    def id(self) -> str:
        return self.dir.name

    @property
    def continuing(self) -> str:
        """The command that picks it up."""
        return f"lab autopilot --continue {self.id}"

    @property
    def last_saved(self) -> str:
        """The time, spelled as an id begins."""
        return time.strftime("%Y-%m-%dT%H%M%S", time.gmtime((self.dir / RECORD).stat().st_mtime))

    @property
    def log(self) -> Path:
        return self.dir / "campaign.log"

    @property
    def agent_log(self) -> Path:
        return self.dir / "agent.log"

    def say(self, message: str) -> None:
        with self.log.open("a", encoding="utf-8", errors="replace") as log:
            log.write(formatting.plain(message) + "\n")

    def has_request(self, request: str) -> bool:
        return (self.dir / request).exists()

    def request(self, request: str, active: bool = True) -> None:
        if active:
            (self.dir / request).touch()
        else:
            (self.dir / request).unlink(missing_ok=True)

    def steer(self, action: str, why: str = "") -> None:
        """`action` is a request's name, `resume` or `auto`. `why` goes with a rejection."""
        if not self.alive:
            if self.state == FINISHED:
                raise LabError(f"campaign {self.id} is finished; `lab campaign show {self.id}` shows it")
            raise LabError(f"campaign {self.id} is {self.status}; `{self.continuing}` picks it up")
        if action in (APPROVE, REJECT) and not self.awaiting_approval:
            raise LabError(f"campaign {self.id} has no proposal that waits for approval")
        withdrawn = {"resume": PAUSE, "auto": ASK}.get(action)
        if action == REJECT:
            write_text(self.dir / REJECT, formatting.plain(why).strip())
        else:
            self.request(withdrawn or action, active=not withdrawn)

    @property
    def why_rejected(self) -> str:
        return decode((self.dir / REJECT).read_bytes())

    def event(self) -> Event | None:
        """None while it needs nobody."""
        details: list[str | None]
        if self.state != RUNNING:
            verdict, outcome, verb = self.verdict, self.state, self.state
            score = formatting.with_interval(verdict.champion.mean, verdict.champion.interval)
            scored = self.state == FINISHED and verdict.champion.scores
            details = [self.reason, *([f"{self.metric} {score}", verdict.summary] if scored else [])]
        elif self.activity == ASKING and (trial := self.awaiting_approval):
            outcome, verb = "asks", f"asks to approve run {len(self.ledger.trials)}"
            details = [describe_setting(trial.changes, trial.patch, 100), trial.reason]
        elif self.activity == WAITING and self.plan.proposer == "watch":
            outcome, verb, details = (
                "waits",
                f"waits for a proposal for run {len(self.ledger.trials) + 1}",
                [],
            )
        else:
            return None
        return Event.about("campaign", outcome, f"{self.baseline} campaign {verb}", details, self.id)

    def post_event(self, workspace: Workspace) -> None:
        if event := self.event():
            events.post(workspace, event, self.document(), self.log)

    def describe(self) -> list[str]:
        verdict, waiting = self.verdict, self.awaiting_approval
        detail = self.reason or (self.activity if self.status == RUNNING else "")
        used = self.progress
        if limit := self.plan.max_seconds:
            used += " run" if used == "1" else " runs"
            used += f", {formatting.duration(self.seconds)} of {formatting.duration(limit)}"
        lines = [
            f"{self.status} {used}: {self.baseline} by {self.plan.proposer}"
            + (f"; {detail}" if detail else "")
        ]
        if waiting:
            setting = describe_setting(waiting.changes, waiting.patch)
            lines.append(f"proposed {setting}: {formatting.one_line(waiting.reason)}")
        decided = verdict.gain or (verdict.finalist and self.state == FINISHED)
        title, arm = ("champion", verdict.champion) if decided else ("leader", self.ledger.leader())
        if arm.scores:
            score = formatting.with_interval(arm.mean, arm.interval)
            score += f" ({arm.missing} more without a score)" if arm.missing else ""
            if times := [seconds for seconds in arm.reached if seconds is not None]:
                score += f", at {self.ledger.target:g} after {formatting.duration(median(times))}"
                score += (
                    f" on {len(times)} of {len(arm.scores)} seeds" if len(times) < len(arm.scores) else ""
                )
            lines.append(f"{title} {self.metric} {score}: {describe_setting(arm.changes, arm.patch)}")
            lines.append("unconfirmed so far" if self.state == RUNNING else verdict.summary)
        return lines

    @property
    def alive(self) -> bool:
        return self.state == RUNNING and not (self.driver and self._is_gone(Identity(**self.driver)))

    def _is_gone(self, driver: Identity) -> bool:
        if driver.host == host_name():
            return driver.is_gone()
        # A driver on another host is gone if its record is stale and its lock is free.
        with suppress(OSError):
            if time.time() - (self.dir / RECORD).stat().st_mtime > STALE_SECONDS:
                with Workspace(self.dir.parents[1]).lock(self.id, wait=False) as acquired:
                    return acquired
        return False

    @property
    def status(self) -> str:
        if self.state != RUNNING:
            return self.state
        return "interrupted" if not self.alive else "paused" if self.has_request(PAUSE) else RUNNING

    @property
    def can_take_more_time(self) -> bool:
        """Whether it finished under a time limit with its test undecided. A decided one is never reopened."""
        finished = self.state == FINISHED and self.plan.max_seconds is not None
        return finished and bool(self.ledger.pending or not self.verdict.finalist)

    @property
    def awaiting_approval(self) -> Trial | None:
        return next((trial for trial in self.ledger.trials if not trial.approved), None)

    @property
    def progress(self) -> str:
        return self.out_of_all(sum(trial.run_id is not None for trial in self.ledger.trials))

    @property
    def budget_used(self) -> str:
        """In a few characters: of its runs, or of its time if that is the only limit."""
        limit = self.plan.max_seconds
        return self.progress if self.ledger.runs or not limit else formatting.progress(self.seconds / limit)

    def out_of_all(self, runs: int) -> str:
        return f"{runs}/{self.ledger.runs}" if self.ledger.runs else str(runs)

    @property
    def budget(self) -> Budget:
        seconds = self.plan.max_seconds or math.inf
        return Budget(self.ledger, seconds, self.seconds, self.slots, HANDOVER_SECONDS)

    @property
    def verdict(self) -> Verdict:
        return Confirmation(self.ledger).verdict()

    def document(self) -> dict[str, Any]:
        """The campaign as `--json` prints it."""
        verdict = self.verdict
        return {
            "campaign": self.id,
            "state": self.status,
            "reason": self.reason or None,
            "dir": str(self.dir),
            "pid": self.driver["pid"] if self.driver and self.alive else None,
            "runs": [trial.run_id for trial in self.ledger.trials if trial.run_id],
            "improved": verdict.improved,
            "verdict": verdict.summary,
            "target": self.ledger.target,
            "gain": verdict.gain and {"mean": verdict.gain[0], "interval": list(verdict.gain[1:])},
            "champion": verdict.champion.document(),
            "baseline": verdict.baseline.document(),
            "finalist": verdict.finalist.document() if verdict.finalist else None,
        }


def campaigns_folder(workspace: Workspace) -> Path:
    return workspace.root / "campaigns"


def campaign_folders(workspace: Workspace) -> list[Path]:
    """Oldest first."""
    records = campaigns_folder(workspace).glob(f"*/{RECORD}")
    return sorted(
        (record.parent for record in records), key=lambda folder: (folder.name[:18], len(folder.name), folder)
    )


def read_campaigns(workspace: Workspace, name: str | None = None) -> list[Campaign]:
    """Oldest first. One that cannot be read is left out, unless `name` could mean it."""
    found = []
    folders = campaign_folders(workspace)
    for folder in [folder for folder in folders if folder.name == name] or folders:
        try:
            found.append(Campaign.read(folder))
        except LabError:
            if name and name in folder.name:
                raise
    return found


def find_campaign(workspace: Workspace, name: str | None) -> Campaign:
    """The one to show: the newest that `name` fits, with the running and then the unfinished first."""
    found = _named(workspace, name)
    return ([one for one in found if one.alive] or _unfinished(found) or found)[-1]


def campaign_to_steer(workspace: Workspace, name: str | None) -> Campaign:
    found = _named(workspace, name)
    return _only([one for one in found if one.alive] or (_unfinished(found) or found)[-1:], name, "running")


def campaign_to_continue(workspace: Workspace, name: str | None) -> Campaign:
    """One that was given up before a later one began is taken only by name."""
    found = _named(workspace, name)
    unfinished = _unfinished(found) or found[-1:]
    current = [one for one in unfinished if one.alive or one.last_saved >= unfinished[-1].id[:17]]
    return _only(current or unfinished[-1:], name, "unfinished")


def _named(workspace: Workspace, name: str | None) -> list[Campaign]:
    """By its whole id, else its baseline, else a part of its id."""
    found = read_campaigns(workspace, name)
    if name:
        typed = (name, Path(name).stem) if Path(name).suffix in (".toml", ".json") else (name,)
        # An id is also the start of the same id with a collision suffix, such as `-2`.
        by_id = [one for one in found if one.id.endswith(name)] or [one for one in found if name in one.id]
        exact = [one for one in found if one.id == name]
        found = exact or [one for one in found if one.baseline in typed] or by_id
    if not found:
        which = f" that matches {name}" if name else ""
        raise LabError(f"{workspace.root} has no campaign{which}; `lab autopilot CONFIG --runs N` starts one")
    return found


def _unfinished(campaigns: list[Campaign]) -> list[Campaign]:
    return [one for one in campaigns if one.state != FINISHED]


def _only(campaigns: list[Campaign], name: str | None, state: str) -> Campaign:
    if len(campaigns) == 1:
        return campaigns[0]
    cause = (
        f"{name} matches {len(campaigns)} campaigns" if name else f"{len(campaigns)} campaigns are {state}"
    )
    listed = "".join(f"\n  {one.id}  {one.baseline}, {one.status} {one.progress}" for one in campaigns[-10:])
    raise LabError(f"{cause}; add the id of the one that you mean:{listed}")
