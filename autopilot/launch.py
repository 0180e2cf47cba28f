"""Starts a campaign's driver, for a new campaign or one that was cut short."""

from __future__ import annotations

import math
import random
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from autopilot import editing
from autopilot.campaign import (
    ACCEPT_CHANGES,
    ASK,
    FINISHED,
    PAUSE,
    RUNNING,
    STOP,
    Campaign,
    Plan,
    campaign_to_continue,
    campaigns_folder,
)
from autopilot.fingerprint import fingerprint
from autopilot.ledger import BASELINE, SEED, STEPS, Ledger, Trial
from autopilot.proposers.agent_presets import agent_command
from engines.settings import Key
from lab import formatting
from lab.cli import common
from lab.config.coerce import Refused, coerce, parse_seconds
from lab.config.recipes import Recipe, load_recipe, parse_assignments, starters
from lab.config.resolve import Config
from lab.errors import LabError
from lab.scheduling import control, placement
from lab.scheduling.placement import resolve_on
from lab.scheduling.submit import prepare_submission, reserve_id
from lab.store import inbox, labbook
from lab.store.catalog import Catalog
from lab.store.workspace import Workspace
from lab.system import processes
from lab.system.processes import Identity

LEARNING_RATE = re.compile(r"[._](lr|learning_rate)$|\.lr_(actor|critic|policy|value)$")
RATE_SPAN = 10


@dataclass(frozen=True)
class Request:
    """The flags of `lab autopilot`, which are also the fields of the cockpit's dialog."""

    config: str | None = None
    runs: int | None = None
    proposer: str | None = None
    agent: str | None = None
    seed: int | None = None
    engine: str | None = None
    objective: str | None = None
    goal: str | None = None
    knobs: list[str] | None = None
    sets: list[str] | None = None
    confirm: int | None = None
    max_time: str | None = None
    max_steps: str | None = None
    target: float | None = None
    agent_timeout: str | None = None
    retries: int | None = None
    ask: bool = False
    on: str | None = None
    wandb: bool = False
    carry_on: bool = False
    accept_changes: bool = False


def begin(workspace: Workspace, request: Request) -> tuple[Campaign, int]:
    """Starts a campaign or picks one up. Also returns where the news begins in its log."""
    for name, lowest in (("runs", 1), ("confirm", 0), ("retries", 0)):
        if (value := getattr(request, name)) is not None and value < lowest:
            raise LabError(f"--{name} is {value}; give a whole number from {lowest}")
    if request.target is not None and not math.isfinite(request.target):
        raise LabError(f"--target is {request.target}; give the score to reach, such as 0.9")
    plan = _plan(workspace, request)
    if request.carry_on:
        return _carry_on(workspace, request, plan)
    if request.accept_changes:
        raise LabError("--accept-changes is for a campaign that has begun; add --continue")
    if request.config is None or (request.runs is None and not request.max_time):
        example = f"lab autopilot {starters()[0]}"
        raise LabError(
            f"give a config and a budget, as in `{example} --max-time 8h` or `{example} --runs 30`"
        )
    sets = parse_assignments(request.sets or []) | ({"wandb": "true"} if request.wandb else {})
    given = common.with_flags(sets, request.engine, request.objective, request.goal)
    recipe = load_recipe(workspace, request.config, given, [SEED], common.knob_table(request.knobs))
    runs, confirm, seed = request.runs, request.confirm, request.seed
    return start(workspace, recipe, Plan(**plan), runs, confirm, seed, request.ask, request.target), 0


def _plan(workspace: Workspace, request: Request) -> dict[str, Any]:
    """The parts of a plan that were given."""
    proposer = request.proposer or ("agent" if request.agent else None)
    if (proposer == "agent") != bool(request.agent):
        raise LabError("--proposer agent and --agent go together; give --agent codex, claude or a command")
    plan = {
        "proposer": proposer,
        "agent": request.agent and agent_command(request.agent),
        "agent_timeout": request.agent_timeout and parse_seconds("--agent-timeout", request.agent_timeout),
        "max_seconds": request.max_time and parse_seconds("--max-time", request.max_time),
        "max_steps": None if request.max_steps is None else _steps(request.max_steps),
        "retries": request.retries,
        "on": placement.choose(workspace, request.on) if request.on or not request.carry_on else None,
    }
    return {name: value for name, value in plan.items() if value is not None}


def _steps(text: str) -> int:
    try:
        return int(coerce(Key("--max-steps", int, low=1), text))
    except Refused as refusal:
        raise LabError(f"--max-steps: {refusal}") from None


def _carry_on(workspace: Workspace, request: Request, plan: dict[str, Any]) -> tuple[Campaign, int]:
    campaign = campaign_to_continue(workspace, request.config)
    ledger, shown = campaign.ledger, campaign.log.stat().st_size
    if (
        request.confirm not in (None, ledger.confirm)
        or request.seed not in (None, ledger.seed)
        or request.target not in (None, ledger.target)
        or request.sets
    ):
        raise LabError(
            "--confirm, --seed, --target and --set are fixed once a campaign has begun; leave them out"
        )
    for name in ("wandb", "engine", "objective", "goal", "knobs"):
        if getattr(request, name):
            raise LabError(f"--{name.removesuffix('s')} is fixed once a campaign has begun; leave it out")
    if request.ask:
        campaign.request(ASK)
    if campaign.state == FINISHED and plan.get("max_seconds") in (None, campaign.plan.max_seconds):
        shown = 0
    return resume(workspace, campaign, request.runs, request.accept_changes, **plan), shown


def start(
    workspace: Workspace,
    recipe: Recipe,
    plan: Plan,
    runs: int | None,
    confirm: int | None = None,
    seed: int | None = None,
    ask: bool = False,
    target: float | None = None,
) -> Campaign:
    config = resolve_on(workspace, recipe, plan.on).require_ok()
    if plan.proposer == "search" and not any(key.search for key in config.keys.values()):
        recipe = _with_usual_knobs(recipe, config)
        config = resolve_on(workspace, recipe, plan.on).require_ok()
    if plan.max_steps and (config.values[STEPS] or math.inf) > plan.max_steps:
        config = resolve_on(workspace, recipe.setting({STEPS: plan.max_steps}), plan.on)
    prepare_submission(Catalog(workspace), config, on=plan.on)
    if confirm != 0 and (cause := config.engine.ignores_seed):
        raise LabError(f"{recipe.name} cannot be tested on fresh seeds: {cause}; add that, or --confirm 0")
    editing.check_baseline(config, plan, target)
    objective = config.engine.objective
    if confirm == 1:
        raise LabError("--confirm 1 cannot measure noise; use 2 or more, or 0 for no test")
    control.prepare(workspace)
    if plan.proposer == "watch" and inbox.is_blank(text := inbox.staged_text(workspace)):
        inbox.clear(workspace, text)
    campaigns_folder(workspace).mkdir(exist_ok=True)
    campaign_id, reserved = reserve_id(campaigns_folder(workspace))
    folder = reserved.rename(reserved.with_name(campaign_id))
    config.recipe.save(folder)
    # Without an objective, the campaign takes the one that is guessed for its baseline's run.
    metric, sign = (objective.metric, objective.sign) if objective else ("", 1)
    ledger = Ledger(runs, confirm, random.randrange(2**31) if seed is None else seed, sign, target=target)
    ledger.trials.append(Trial(BASELINE, {}, "The baseline, which every proposal is measured against."))
    campaign = Campaign(folder, ledger, plan, recipe.name, config.task, metric, str(Path.cwd()))
    campaign.fingerprint = fingerprint(workspace, config)
    campaign.request(ASK, ask)
    limits = [runs and f"{runs} runs", plan.max_seconds and formatting.duration(plan.max_seconds)]
    budget = " in ".join(limit for limit in limits if limit)
    test = _describe_test(ledger) + ("" if target is None else f", on its time to {target:g}")
    for line in recipe.chosen:
        campaign.say(line)
    campaign.say(f"campaign {campaign_id}: {budget} of {recipe.name} by {plan.proposer}; {test}")
    for problem in config.problems:
        campaign.say(f"warning: {problem.key}: {problem.message}")
    labbook.append(workspace, "campaign started", f"{recipe.name}, {budget} by {plan.proposer}", test)
    return _launch(workspace, campaign)


def _with_usual_knobs(recipe: Recipe, config: Config) -> Recipe:
    """For a baseline that gives the search nothing. A learning rate is always worth searching."""
    numbers = {
        name: value
        for name, value in config.values.items()
        if name in config.keys and config.keys[name].tunable and isinstance(value, float) and value > 0
    }
    knobs = {
        name: {
            "min": float(f"{value / RATE_SPAN:.2g}"),
            "max": float(f"{value * RATE_SPAN:.2g}"),
            "log": True,
        }
        for name, value in numbers.items()
        if LEARNING_RATE.search(name)
    }
    if not knobs:
        example = f"{next(iter(numbers), 'train.KEY')}=LOW..HIGH"
        raise LabError(f"{recipe.name} opens no key to the search; add --knob {example}, or a [knobs] table")
    flags = " ".join(f"--knob {name}={knob['min']:g}..{knob['max']:g}:log" for name, knob in knobs.items())
    said = f"no knob was given, so it searches as with {flags}"
    return replace(recipe.with_knobs(knobs), chosen=(*recipe.chosen, said))


def _describe_test(ledger: Ledger) -> str:
    if not ledger.tests:
        return "its leader stays unconfirmed"
    if ledger.confirm:
        return f"the last {ledger.confirmation_runs} runs test one finalist"
    return "one finalist is tested on fresh seeds until the answer is clear"


def resume(
    workspace: Workspace,
    campaign: Campaign,
    runs: int | None = None,
    accept_changes: bool = False,
    **plan: Any,
) -> Campaign:
    """One that is running is not restarted, and one that has finished only if it is given more time."""
    plan = {name: value for name, value in plan.items() if value != getattr(campaign.plan, name)}
    ledger = campaign.ledger
    limit = plan.get("max_seconds")
    if campaign.alive or (campaign.state == FINISHED and not (limit and campaign.can_take_more_time)):
        if plan or runs not in (None, ledger.runs):
            raise LabError(f"campaign {campaign.id} is {campaign.status}, so its plan cannot change")
        campaign.request(PAUSE, False)
        return campaign
    if limit and limit <= campaign.seconds:
        raise LabError(
            f"--max-time is the time in all, and campaign {campaign.id} has used "
            f"{formatting.duration(campaign.seconds)}; give more than that"
        )
    if limit and limit > (campaign.plan.max_seconds or math.inf) and not campaign.verdict.finalist:
        ledger.search_closed = False
    if runs not in (None, ledger.runs):
        needed = len(ledger.trials) + replace(ledger, runs=runs).confirmation_runs
        if ledger.search_closed or (runs or 0) < needed or (ledger.tests and needed == len(ledger.trials)):
            raise LabError(f"campaign {campaign.id} is too far along to have {runs} runs; leave --runs out")
        ledger.runs = runs or ledger.runs
    if ledger.trials[0].state and ledger.trials[0].score is None:
        ledger.trials[0] = Trial(BASELINE, {}, ledger.trials[0].reason)
    campaign.plan, campaign.state, campaign.reason = replace(campaign.plan, **plan), RUNNING, ""
    for request in (STOP, PAUSE):
        campaign.request(request, False)
    campaign.request(ACCEPT_CHANGES, accept_changes)
    limit = campaign.plan.max_seconds
    left = f", with {formatting.duration(max(0, limit - campaign.seconds))} left" if limit else ""
    campaign.say(f"campaign {campaign.id} goes on from run {campaign.progress}{left}")
    return _launch(workspace, campaign)


def _launch(workspace: Workspace, campaign: Campaign) -> Campaign:
    # The driver waits for this lock, so the record names it before it can write anything itself.
    with workspace.lock(campaign.id, wait=False) as held:
        if held:
            folder = campaign.folder if Path(campaign.folder).is_dir() else "."
            arguments = str(workspace.root), campaign.id
            driver = processes.spawn_detached("autopilot.driver", *arguments, log=campaign.log, cwd=folder)
            campaign.driver = asdict(Identity.of(driver.pid))
            campaign.save()
    with suppress(LabError):
        campaign = Campaign.read(campaign.dir)
    return campaign
