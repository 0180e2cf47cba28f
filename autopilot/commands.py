"""`lab autopilot`, `lab campaign`, `lab brief`, `lab init` and `lab probe`."""

from __future__ import annotations

import shlex
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from functools import reduce
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from autopilot import briefing, launch, speed_probe
from autopilot import campaign as campaigns
from autopilot.campaign import Campaign, find_campaign
from autopilot.proposals import ProposalValidator
from engines.util.dotted_keys import nest
from engines.util.files import to_json, write_json
from lab import formatting
from lab.cli import common
from lab.cli.common import ConfigName, Json, Sets
from lab.cli.run import On, Wandb
from lab.cli.workspace_flag import current_workspace
from lab.config import proposals
from lab.config.commands import words_of
from lab.config.recipes import Recipe, baselines, load_recipe, offered, parse_assignments
from lab.config.resolve import resolve
from lab.errors import DONE, FAILED, INTERRUPTED, JobFailed, LabError
from lab.lifecycle import hook
from lab.scheduling import control, follow
from lab.scheduling.drafts import Draft, as_text
from lab.store import inbox, labbook
from lab.store.run import Run
from lab.store.workspace import Workspace
from lab.system import desktop
from lab.system.tail import Tail

MANUAL_DELIVERY = """\
Write your proposal to `{inbox}`. Then `lab run {arguments}` queues it, and
`lab wait RUN --timeout 100` waits for it."""


def autopilot(
    config: str | None = None,
    /,
    *,
    runs: int | None = None,
    proposer: Literal["search", "agent", "watch"] | None = None,
    agent: str | None = None,
    seed: int | None = None,
    engine: common.EngineName = None,
    objective: common.ObjectiveName = None,
    goal: common.Goal = None,
    knobs: common.Knobs = None,
    sets: Sets = None,
    confirm: int | None = None,
    max_time: str | None = None,
    max_steps: str | None = None,
    target: float | None = None,
    agent_timeout: str | None = None,
    retries: int | None = None,
    ask: bool = False,
    on: On = None,
    wandb: Wandb = False,
    carry_on: Annotated[bool, Parameter(name="--continue")] = False,
    accept_changes: bool = False,
    detach: bool = False,
    headless: Annotated[bool, Parameter(show=False)] = False,
    as_json: Json = False,
) -> int:
    """Tune a config in a campaign of runs, and write a report.

    It claims a gain only if that repeats on fresh seeds.

    For example:

        lab autopilot maze.py:Maze --max-time 8h --detach
        lab autopilot --runs 30 --knob train.lr=1e-5..1e-2:log -- python train.py --lr 3e-4
        lab autopilot --continue

    Parameters
    ----------
    config
        A config, a baseline, an environment, or `--` and a command. With --continue, also a campaign's id.
    runs
        The most runs: the baseline, the search and the test. Give this, --max-time or both.
    proposer
        Who proposes. The default is search, or agent if --agent is given.
    agent
        codex, claude, or any command.
    seed
        Makes the search and the test's seeds repeatable.
    confirm
        Fresh seeds for each of finalist and baseline; 0 turns the test off. By default, seeds are added
        until the answer is clear.
    max_time
        The wall time to plan for, such as 90m or 8h. With --continue, it includes the time used so far.
    max_steps
        A limit on each run's steps, such as 500k or 2M.
    target
        Seek the config that reaches this score soonest.
    agent_timeout
        The time that an agent has for one proposal. The default is 10m.
    retries
        How often a bad proposal goes back to the agent. The default is 2.
    ask
        Wait for approval of each proposal.
    carry_on
        Pick up a campaign that was stopped, halted or interrupted.
    accept_changes
        With --continue, go on although the code has changed, as after an upgrade. The test starts over.
    detach
        Start it and return at once.
    """
    workspace = current_workspace()
    request = launch.Request(
        config=config,
        runs=runs,
        proposer=proposer,
        agent=agent,
        seed=seed,
        engine=engine,
        objective=objective,
        goal=goal,
        knobs=knobs,
        sets=sets,
        confirm=confirm,
        max_time=max_time,
        max_steps=max_steps,
        target=target,
        agent_timeout=agent_timeout,
        retries=retries,
        ask=ask,
        on=on,
        wandb=wandb,
        carry_on=carry_on,
        accept_changes=accept_changes,
    )
    campaign, shown = launch.begin(workspace, request)
    if detach:
        common.print_result(
            campaign.document(), f"started campaign {campaign.id}; `lab campaign` shows it", as_json
        )
        return DONE
    campaign = _follow(workspace, campaign, shown, as_json)
    common.print_result(campaign.document(), "", as_json)
    if campaign.state != campaigns.FINISHED:
        reason = campaign.reason or "its driver is gone"
        common.say(f"lab: campaign {campaign.status}: {reason}. `{campaign.continuing}` picks it up.", True)
    return _exit_code(campaign)


def _exit_code(campaign: Campaign) -> int:
    return {campaigns.FINISHED: DONE, campaigns.STOPPED: INTERRUPTED}.get(campaign.state, FAILED)


def _follow(workspace: Workspace, campaign: Campaign, shown: int, as_json: bool) -> Campaign:
    """An interrupt stops the campaign. A closed terminal ends only this process."""
    tail = Tail(campaign.log)
    tail.skip_to(shown)
    told, method = campaign.event(), workspace.last_valid_settings().notify
    with follow.counting_interrupts() as interrupts:
        while True:
            # A driver writes its last state before it exits, so look at the process first.
            alive, campaign = campaign.alive, Campaign.read(campaign.dir)
            if ended := not alive or campaign.state != campaigns.RUNNING:
                hook.wait_briefly(workspace, [campaign.id])
            for line in follow.log_lines(tail, to_the_end=False):
                common.say(line, as_json)
            if (event := campaign.event()) and event != told and not interrupts:
                desktop.notify(sys.stderr if as_json else sys.stdout, event.text, method)
            told = event
            if ended:
                return campaign
            if interrupts:
                campaign.request(campaigns.STOP)
            time.sleep(follow.POLL_SECONDS)


def campaign(
    action: Literal["show", "wait", "pause", "resume", "stop", "approve", "reject", "ask", "auto"] = "show",
    name: str | None = None,
    /,
    *,
    why: str | None = None,
    as_json: Json = False,
) -> int:
    """Show, wait for, pause or stop a campaign.

    For example:

        lab campaign
        lab campaign wait
        lab campaign stop

    Parameters
    ----------
    action
        `wait` returns when it has ended, with its outcome. After `ask`, each proposal waits for `approve` or
        `reject`; `auto` lets it go on again.
    name
        Its id, a part of that, or its baseline. Needed to steer one of several that are running.
    why
        With `reject`, the reason, which the next briefing gives.
    """
    workspace = current_workspace()
    if why is not None and action != campaigns.REJECT:
        raise LabError("--why is the reason for a rejection; use it as in `lab campaign reject --why TEXT`")
    if action in ("show", "wait"):
        found = find_campaign(workspace, name)
    else:
        found = campaigns.campaign_to_steer(workspace, name)
        found.steer(action, why or "")
    while action in ("stop", "wait") and found.alive:
        time.sleep(follow.POLL_SECONDS)
        found = Campaign.read(found.dir)
    lines = found.describe()
    if not found.alive:
        from autopilot.report.document import HTML

        lines += [f"its report is {found.dir / HTML}"] * (found.dir / HTML).exists()
    if others := [one for one in campaigns.read_campaigns(workspace) if one.alive and one.id != found.id]:
        listed = ", ".join(f"{one.id} ({one.baseline})" for one in others)
        lines.append(f"this is campaign {found.id}; also running: {listed}")
    common.print_result(found.document(), "\n".join(lines), as_json)
    return _exit_code(found) if action == "wait" else DONE


def brief(config: str | None = None, /, *, as_json: Json = False) -> None:
    """Print the briefing: what an agent needs to propose a run.

    For example:

        lab brief cartpole

    Parameters
    ----------
    config
        A config's path or a baseline's name. The default is the running campaign's, else the newest run's.
    """
    workspace = current_workspace()
    catalog = control.open_catalog(workspace)
    live = [] if config else [one for one in campaigns.read_campaigns(workspace) if one.alive]
    running = live[-1] if live else None
    if config:
        recipe = load_recipe(workspace, config)
    elif running:
        recipe = Recipe.saved_in(running.dir)
    elif latest := catalog.latest(None):
        recipe = Draft.of_recipe(workspace, proposals.baseline_of(workspace, latest)).recipe
    else:
        recipe = load_recipe(workspace, offered(catalog)[0][0])
    baseline = resolve(workspace, recipe, any_host=True).require_ok()
    # Where nothing can be written, no proposal can be staged either.
    with suppress(LabError, OSError):
        workspace.create()
        proposals.record_briefing(workspace, baseline.recipe)
    if running and running.plan.proposer == "watch":
        from autopilot.proposers.inbox import briefing_of

        text = briefing_of(ProposalValidator(workspace, running, baseline))
    else:
        if config and words_of(config):
            arguments = f"--next --detach {config}"
        else:
            same_baseline = _run_arguments(workspace, baseline.recipe, catalog.latest(baseline.task))
            arguments = f"{same_baseline} --next --detach"
        delivery = MANUAL_DELIVERY.format(inbox=workspace.inbox, arguments=arguments)
        text = briefing.brief(workspace, baseline, running, delivery)
    common.print_result({"briefing": text}, text.rstrip(), as_json)


def _run_arguments(workspace: Workspace, recipe: Recipe, run: Run | None) -> str:
    """The arguments to `lab run` that reproduce this baseline."""
    source = recipe.baseline.source
    if recipe.baseline.values.get("snapshot") and not Path(source).suffix.endswith(("toml", "json")) and run:
        # A command that was typed has no file of its own.
        return shlex.quote(str(run.dir / "config.json"))
    words = [recipe.name if str(baselines(workspace).get(recipe.name)) == source else source]
    words += [word for name, value in recipe.sets.items() for word in ("--set", f"{name}={as_text(value)}")]
    return shlex.join(words)


def init(folder: Path | None = None, /, *, as_json: Json = False) -> None:
    """Make a workspace, with instructions for a coding agent.

    It writes AGENTS.md and the briefing's template, and overwrites nothing.

    For example:

        lab init

    Parameters
    ----------
    folder
        Where. The default is the workspace that other commands would use.
    """
    workspace = Workspace.find(folder) if folder else current_workspace()
    control.prepare(workspace)
    written = []
    for name, template in (("AGENTS.md", "agents_template.md"), (briefing.TEMPLATE, briefing.TEMPLATE)):
        if not (workspace.root / name).exists():
            (workspace.root / name).write_bytes(Path(__file__).with_name(template).read_bytes())
            written.append(name)
    workspace.notes.touch()
    text = f"{workspace.root} is ready" + (f"; wrote {' and '.join(written)}" if written else "")
    common.print_result({"workspace": str(workspace.root), "written": written}, text, as_json)


def probe(
    config: ConfigName,
    /,
    *,
    sets: Sets = None,
    seconds: Annotated[float, Parameter(validator=validators.Number(gt=0))] = 5.0,
    as_json: Json = False,
) -> None:
    """Find the fastest worker, env and thread counts for this machine.

    It leaves them in the inbox as a proposal, which `lab run CONFIG --next` takes.

    For example:

        lab probe cartpole

    Parameters
    ----------
    seconds
        How long each config trains, start-up aside.
    """
    workspace = current_workspace()
    recipe = load_recipe(workspace, config, parse_assignments(sets or []))
    resolve(workspace, recipe, any_host=True).require_ok()
    baseline = resolve(workspace, recipe)
    if not baseline.engine.topologies():
        raise LabError(f"the {baseline.engine.name} engine has no worker, env or thread counts to try")
    if control.open_catalog(workspace).active:
        raise LabError("runs are active and would spoil the timings; `lab wait` waits for them")
    results = []
    for timing in speed_probe.timings(workspace, baseline, seconds):
        results.append(timing)
        speed = timing.error or f"SPS {formatting.count(timing.sps)}"
        common.say(f"{speed:<10} {formatting.assignments(timing.changes)}", as_json)
    fastest = reduce(speed_probe.faster, results, None)
    if fastest is None:
        baseline.require_ok()
        raise JobFailed("no config could train; mend the errors above")
    control.prepare(workspace)
    if not inbox.is_blank(staged := inbox.staged_text(workspace)):
        inbox.set_aside(workspace, staged, "replaced by the result of lab probe")
        common.say("the proposal that was staged is kept in proposals/rejected", as_json)
    inbox.close_briefings(workspace, to_json(nest(fastest.changes)))
    proposals.record_briefing(workspace, recipe)
    write_json(workspace.inbox, nest(fastest.changes))
    outcome = f"fastest: {formatting.assignments(fastest.changes)}, SPS {formatting.count(fastest.sps)}"
    labbook.append(
        workspace, "probe", f"{recipe.name}, {len(results)} configs", outcome, f"lab run {config} --next"
    )
    document = {"override": nest(fastest.changes), "sps": fastest.sps, "timings": [*map(asdict, results)]}
    common.print_result(document, f"{outcome}\nstaged: `lab run {config} --next` takes it", as_json)
