"""The `agent` proposer: any command, in a scratch folder, with the briefing on standard input."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autopilot.briefing import SUGGESTIONS, Guidance, brief
from autopilot.editing import instructions, patches
from autopilot.editing.copies import CODE, Copies
from autopilot.editing.patches import Files
from autopilot.ledger import Trial
from autopilot.proposals import CODE_FIELD, SOURCE, Halt, ProposalValidator, Refusal
from autopilot.proposers.search import suggestions
from engines.util.exit_codes import describe_exit
from engines.util.files import write_text
from lab.config.editable import unfit
from lab.errors import LabError
from lab.parsing import documents
from lab.system import processes
from lab.system.clock import AwakeClock

REFUSED, ENDING = "refused", ".ending"
DELIVERY = """\
Write two files in the current folder, then exit. Do not start training: the lab does that.

- `next_config.json`: your proposal.
- `notes.txt`: why, in a few lines.

You may append lessons for later proposals to `notes.md`, which is here too."""


class Agent:
    def __init__(self, validator: ProposalValidator, interrupted: Callable[[], bool]) -> None:
        self.validator = validator
        self.campaign = validator.campaign
        self.interrupted = interrupted

    def propose(self) -> list[Trial]:
        """None if interrupted. The scratch folder stays until `commit`, so a crash loses no proposal."""
        campaign, validator, copies = self.campaign, self.validator, Copies(self.validator)
        feedback, refused = "", dict[str, bytes]()
        if campaign.agent_token:
            processes.kill_all(campaign.agent_token)
            try:
                return self._collect(copies, _text_of(self._scratch / ENDING) or "was interrupted")
            except Refusal as refusal:
                if copies.collect(self._scratch)[0] != copies.start:
                    feedback, refused = self._send_back(copies, str(refusal))
                self.commit()
        guidance = Guidance(suggestions(validator, SUGGESTIONS), instructions.describe(copies))
        for _ in range(1 + campaign.plan.retries):
            briefing = brief(validator.workspace, validator.baseline, campaign, DELIVERY, feedback, guidance)
            if (exit_description := self._run(briefing, copies, refused)) is None:
                return []
            try:
                return self._collect(copies, exit_description)
            except Refusal as refusal:
                feedback, refused = self._send_back(copies, str(refusal))
                last_reason = str(refusal).replace("\n", "; ")
                self.commit()
        raise Halt(
            f"the agent gave no valid proposal in {1 + campaign.plan.retries} tries ({last_reason}); "
            f"see {campaign.agent_log} and {campaign.dir / 'refused'}"
        )

    @property
    def _scratch(self) -> Path:
        return processes.private_folder() / f"agent-{Path(self.campaign.agent_token or '').name}"

    def _run(self, briefing: str, copies: Copies, refused: Files) -> str | None:
        """Runs the agent and describes how it exited. None if interrupted."""
        campaign, plan, workspace = self.campaign, self.campaign.plan, self.validator.workspace
        campaign.agent_token = token = os.urandom(12).hex()
        campaign.save()
        self._scratch.mkdir()
        copies.lay_out(self._scratch)
        patches.write_files(self._scratch / REFUSED, refused)
        (self._scratch / "notes.md").write_text(_text_of(workspace.notes), encoding="utf-8")
        briefing_file = campaign.dir / "briefing.md"
        briefing_file.write_text(briefing, encoding="utf-8")
        environment = {**os.environ, processes.TOKEN_VARIABLE: token, "PWD": str(self._scratch)}
        try:
            with briefing_file.open("rb") as prompt, campaign.agent_log.open("ab") as log:
                agent = subprocess.Popen(
                    plan.agent,
                    stdin=prompt,
                    stdout=log,
                    stderr=log,
                    cwd=self._scratch,
                    env=environment,
                    start_new_session=True,
                )
        except OSError as error:
            raise Halt(
                f"cannot start the agent {plan.agent[0]}: {error.strerror}; give another --agent"
            ) from None
        clock = AwakeClock()
        try:
            while agent.poll() is None and clock.now() < plan.agent_timeout:
                if self.interrupted():
                    return None
                time.sleep(0.02)
            timed_out = agent.returncode is None
        finally:
            processes.kill_all(token, agent.pid)
            agent.wait()
        ending = (
            f"was killed after {plan.agent_timeout:g} s" if timed_out else describe_exit(agent.returncode)
        )
        with suppress(OSError):
            write_text(self._scratch / ENDING, ending)  # for a driver that starts again after a crash
        return ending

    def _collect(self, copies: Copies, exit_description: str) -> list[Trial]:
        proposal, (files, problems) = self._scratch / SOURCE, copies.collect(self._scratch)
        try:
            text = documents.read_text(proposal).rstrip() if proposal.is_file() else ""
        except LabError as error:
            raise Refusal(str(error)) from None
        # Edits alone are a proposal, unless the agent broke off, perhaps halfway through them.
        if not text and files != copies.start and exit_description == describe_exit(0):
            text = "{}"
        edits, trials = copies.edits_in(files), []
        try:
            if not text:
                raise Refusal(f"the agent {exit_description} without writing {SOURCE}")
            if files != copies.start and not exit_description.startswith("exited"):
                raise Refusal(f"the agent {exit_description}, so its edits may be unfinished")
            notes = _text_of(self._scratch / "notes.txt")
            trials = self.validator.trials_from(text, notes, patch := patches.name_of(edits))
            if files != copies.start and all(trial.patch != patch for trial in trials):
                raise Refusal(f'no trial runs the edits under {CODE}/; leave "{CODE_FIELD}" out of one')
        except Refusal as refusal:
            problems.append(str(refusal))
        if problems:
            raise Refusal("\n".join(problems))
        patches.save(self.campaign, copies.baseline, edits)
        if patch and files != copies.start:
            self.campaign.say(
                f"patch {patch} of {', '.join(edits)}: {patches.patch_file(self.campaign, patch)}"
            )
        return trials

    def _send_back(self, copies: Copies, reasons: str) -> tuple[str, dict[str, bytes]]:
        """Records a refusal. Returns what the agent is told, and the files of its own that it gets back."""
        files = copies.collect(self._scratch)[0]
        text, notes = (_text_of(self._scratch / name) for name in (SOURCE, "notes.txt"))
        # The workspace may be shared, so what holds a secret goes back to the agent alone.
        storable = {name: content for name, content in files.items() if not unfit(name, content)}
        self.validator.save_refused(text, reasons, patches.unified_diff(copies.baseline, storable))
        kept = {name: content.encode() for name, content in ((SOURCE, text), ("notes.txt", notes)) if content}
        kept |= {
            f"{CODE}/{name}": content for name, content in files.items() if content != copies.start[name]
        }
        feedback = [reasons]
        if kept:
            feedback.append(f"None of it was taken. What you wrote is under `{REFUSED}/`, to copy and mend.")
        return "\n\n".join([*feedback, *([f"It was:\n\n{text[:4000]}"] if text else [])]), kept

    def commit(self) -> None:
        """Appends the agent's new lines to `notes.md`, ignoring deletions, and removes its folder."""
        scratch, notes = self._scratch, self.validator.workspace.notes
        known = _text_of(notes)
        lines = _text_of(self._scratch / "notes.md").splitlines()
        if added := [line for line in lines if line.strip() and line not in known.splitlines()]:
            with notes.open("a", encoding="utf-8") as file:
                file.write(("" if known.endswith("\n") or not known else "\n") + "\n".join(added) + "\n")
        # One write records the trial and clears the token, so a crash cannot make it count twice.
        self.campaign.agent_token = None
        self.campaign.save()
        shutil.rmtree(scratch, ignore_errors=True)


def _text_of(path: Path) -> str:
    try:
        return documents.read_text(path) if path.is_file() else ""
    except LabError:
        return ""
