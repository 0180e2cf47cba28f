"""The dialogs that start a campaign or pick one up. Their fields are the flags of `lab autopilot`."""

from __future__ import annotations

import re
import shlex
from typing import Any

from autopilot import launch
from autopilot.campaign import ASK, Campaign, Plan
from autopilot.proposers.agent_presets import PRESETS
from lab import formatting
from lab.config import recipes
from lab.errors import LabError
from lab.store.workspace import LOCAL, SLURM
from tui.actions.base import Actions
from tui.text import error_text
from tui.widgets.dialogs import Picker
from tui.widgets.form_dialog import Field, FormDialog

PROPOSERS = [
    ("search", "Optuna over the config's search space"),
    *((name, "a coding agent, which must be installed and logged in") for name in PRESETS),
    ("watch", "whoever writes proposals/next_config.json"),
]
NO, YES = "no", "yes"
RUNS = 30
"""For a campaign that is given neither runs nor a time."""
WHOLE_NUMBERS, LISTS = ("runs", "confirm", "seed", "retries"), {"set": "sets", "knob": "knobs"}
SWITCHES = ("ask", "wandb", "accept-changes")


def new_fields(config: str, proposer: str) -> list[Field]:
    """`proposer` is search, watch or an agent."""
    agent = "" if proposer in ("search", "watch") else proposer
    proposers = ("search", "agent", "watch")
    return [
        Field("config", "A baseline, a config's path, an environment, or -- COMMAND", value=config),
        Field(
            "runs",
            "The whole budget: the baseline, the search and the test",
            f"{RUNS}, or all that max-time holds",
        ),
        _max_time(Plan()),
        Field("target", "Seeks the quickest way to this score, in place of the best score", "none"),
        Field("confirm", "Fresh seeds for each arm of the test; 0 turns it off", "until the answer is clear"),
        Field("proposer", "Who proposes each run", value="agent" if agent else proposer, choices=proposers),
        *_limits(Plan(), agent),
        Field("set", "Changes the baseline: KEY=VALUE, with spaces between", "none"),
        Field("knob", "Opens keys to the search: KEY=LOW..HIGH[:log] or KEY=A,B", "the config's"),
        Field("engine", "The engine for an environment", "the lab chooses"),
        Field("objective", "The metric that ranks a command's runs", "the config's, or guessed"),
        Field("goal", "Whether more of the objective is better", "auto", choices=("", "max", "min")),
        Field("seed", "Makes the search and the test's seeds repeatable", "random"),
        Field("ask", "Wait for approval of each proposal", value=NO, choices=(NO, YES)),
        Field("on", "Where the runs train", "as in lab.toml", choices=("", LOCAL, SLURM)),
        Field("wandb", "Mirror each run to Weights & Biases", value=NO, choices=(NO, YES)),
    ]


def continuing_fields(campaign: Campaign) -> list[Field]:
    """What is left empty stays as it was."""
    plan, asks = campaign.plan, campaign.has_request(ASK)
    others = tuple(name for name in ("search", "agent", "watch") if name != plan.proposer)
    return [
        Field("runs", f"The whole budget; it is at {campaign.progress}", "as it was"),
        _max_time(plan),
        Field("accept-changes", "Go on with changed code; the test starts over", value=NO, choices=(NO, YES)),
        Field("proposer", "Who proposes each run", plan.proposer, choices=("", *others)),
        *_limits(plan, ""),
        Field(
            "ask", "Wait for approval of each proposal", YES if asks else NO, choices=("", YES)[: 2 - asks]
        ),
        Field("on", "Where the runs train", plan.on, choices=("", SLURM if plan.on == LOCAL else LOCAL)),
    ]


def _max_time(plan: Plan) -> Field:
    seconds = formatting.duration(plan.max_seconds) if plan.max_seconds else "no limit"
    return Field("max-time", "A limit on wall time, such as 90m or 8h", seconds)


def _limits(plan: Plan, agent: str) -> list[Field]:
    steps = formatting.setting(plan.max_steps) if plan.max_steps else "no limit"
    before = formatting.one_line(shlex.join(plan.agent)) or "none"
    return [
        Field("agent", f"{', '.join(PRESETS)} or any command", before, agent),
        Field("agent-timeout", "The agent's time for one proposal", f"{plan.agent_timeout / 60:g}m"),
        Field("retries", "How often a bad proposal goes back to the agent", str(plan.retries)),
        Field("max-steps", "A limit on each run's steps, such as 500k or 2M", steps),
    ]


def request_from(typed: dict[str, str], **fixed: Any) -> launch.Request:
    given = {
        LISTS.get(flag, flag.replace("-", "_")): _read(flag, text) for flag, text in typed.items() if text
    }
    if not (fixed.get("carry_on") or "max_time" in given):
        given.setdefault("runs", RUNS)
    return launch.Request(**given, **fixed)


def _read(flag: str, text: str) -> Any:
    try:
        if flag in LISTS:
            return shlex.split(text)
        if flag == "target":
            return float(text)
        return int(text) if flag in WHOLE_NUMBERS else text == YES if flag in SWITCHES else text
    except ValueError:
        remedy = "quote it as you would in a shell" if flag in LISTS else "give a whole number"
        remedy = "give a score, such as 0.9" if flag == "target" else remedy
        raise LabError(f"--{flag} is {text}; {remedy}") from None


class Campaigns(Actions):
    def start(self) -> None:
        offered = recipes.offered(self.cockpit.snapshot.catalog)
        other = "an environment, a config's path or -- COMMAND"
        self.cockpit.push_screen(Picker("Tune a baseline", offered, "picks it", other), self._pick_proposer)

    def _pick_proposer(self, config: str | None) -> None:
        def picked(proposer: str | None) -> None:
            if config and proposer:
                self._ask("Start a campaign", "starts", new_fields(config, proposer))

        if config:
            self.cockpit.push_screen(Picker("Who proposes", PROPOSERS, other="an agent's command"), picked)

    def carry_on(self, campaign: Campaign) -> None:
        title = f"Pick up campaign {formatting.short_id(campaign.id)}"
        self._ask(title, "goes on", continuing_fields(campaign), config=campaign.id, carry_on=True)

    def _ask(self, title: str, verb: str, fields: list[Field], **fixed: Any) -> None:
        def submit(dialog: FormDialog) -> None:
            typed = dialog.values
            self.perform(lambda: self._try(typed, fixed), lambda mistake: self._answer(dialog, mistake))

        self.cockpit.push_screen(FormDialog(title, verb, fields, "runs", submit))

    def _try(self, typed: dict[str, str], fixed: dict[str, Any]) -> str | None:
        """Returns the mistake."""
        try:
            launch.begin(self.workspace, request_from(typed, **fixed))
        except (LabError, OSError) as error:
            return error_text(error)
        return None

    def _answer(self, dialog: FormDialog, mistake: str | None) -> None:
        if mistake is None:
            dialog.dismiss()
        elif dialog.is_attached:
            self.cockpit.key_queue.clear()  # they were meant for the cockpit, and would land in a field
            named = (flag for flag in re.findall(r"--([a-z-]+)", mistake) if flag in dialog.inputs)
            dialog.refuse(mistake, next(named, None))
        else:
            self.cockpit.notify(mistake, severity="error", markup=False, timeout=10)
