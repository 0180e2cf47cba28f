"""The `agent` proposer: any command, in a scratch folder, with the briefing on standard input."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from autopilot.briefing import brief
from autopilot.ledger import Trial
from autopilot.proposals import Halt, ProposalValidator, Refusal
from engines.util.exit_codes import describe_exit
from lab.errors import LabError
from lab.parsing import documents
from lab.system import processes
from lab.system.clock import AwakeClock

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
        campaign, feedback = self.campaign, ""
        if campaign.agent_token:
            processes.kill_all(campaign.agent_token)
            try:
                return [self._collect("")]
            except Refusal:
                self.commit()
        for _ in range(1 + campaign.plan.retries):
            exit_description = self._run(
                brief(self.validator.workspace, self.validator.baseline, campaign, DELIVERY, feedback)
            )
            if exit_description is None:
                return []
            try:
                return [self._collect(exit_description)]
            except Refusal as refusal:
                text = _text_of(self._scratch / "next_config.json")
                feedback = f"{refusal}\n\nIt was:\n\n{text[:4000]}" if text else str(refusal)
                self.validator.save_refused(text, str(refusal))
                last_reason = str(refusal).replace("\n", "; ")
                self.commit()
        raise Halt(
            f"the agent gave no valid proposal in {1 + campaign.plan.retries} tries ({last_reason}); "
            f"see {campaign.agent_log} and {campaign.dir / 'refused'}"
        )

    @property
    def _scratch(self) -> Path:
        return processes.private_folder() / f"agent-{Path(self.campaign.agent_token or '').name}"

    def _run(self, briefing: str) -> str | None:
        """Runs the agent and describes how it exited. None if interrupted."""
        campaign, plan, workspace = self.campaign, self.campaign.plan, self.validator.workspace
        campaign.agent_token = token = os.urandom(12).hex()
        campaign.save()
        self._scratch.mkdir()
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
        return f"was killed after {plan.agent_timeout:g} s" if timed_out else describe_exit(agent.returncode)

    def _collect(self, exit_description: str) -> Trial:
        proposal = self._scratch / "next_config.json"
        try:
            text = documents.read_text(proposal).rstrip() if proposal.is_file() else ""
        except LabError as error:
            raise Refusal(str(error)) from None
        if not text:
            raise Refusal(f"the agent {exit_description} without writing next_config.json")
        return self.validator.trial_from(text, _text_of(self._scratch / "notes.txt"))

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
