"""`lab eval` and `lab watch`."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators
from rich.console import Console
from rich.live import Live
from rich.segment import Segment, SegmentLines

from engines.settings import MAX_SEED
from engines.util.scenes import Scene
from lab import formatting, trackers
from lab.analysis import evaluate, playback
from lab.cli import common, completers
from lab.cli.common import Count, Json, Sets, Task
from lab.cli.workspace_flag import current_workspace
from lab.config.recipes import Recipe, parse_assignments
from lab.config.resolve import resolve
from lab.errors import LabError
from lab.lifecycle import reported_score
from lab.scheduling import control
from lab.store.catalog import Catalog
from lab.store.run import Run

GIF_EPISODES, MAX_GIF_EPISODES = 3, 20
SCORING_KEYS = ("objective", "goal", "objective_window")
Target = Annotated[
    str, Parameter(help="A run, a checkpoint's path, or a scripted player's name.", completer=completers.runs)
]
Seed = Annotated[
    int | None,
    Parameter(
        validator=validators.Number(gte=0, lte=MAX_SEED),
        help="Makes it repeatable. The default is a new seed each time.",
    ),
]
ConfigOverride = Annotated[
    str | None, Parameter(help="The config to play under, for a checkpoint without its own.")
]


def eval_(
    target: Target,
    /,
    *,
    episodes: Count = None,
    seed: Seed = None,
    sets: Sets = None,
    config: ConfigOverride = None,
    verbose: bool = False,
    objective: str | None = None,
    goal: common.Goal = None,
    task: Task = None,
    as_json: Json = False,
) -> None:
    """Score a checkpoint on fresh episodes.

    Only --objective changes a run's score.

    For example:

        lab eval best --episodes 200

    Parameters
    ----------
    episodes
        How many. The default is the config's eval.final_episodes.
    verbose
        Also list each episode.
    objective
        Score a script's finished run by this metric of its own instead, and record that.
    """
    catalog, given = Catalog(current_workspace()), parse_assignments(sets or [])
    if objective or goal:
        _rescore(
            catalog, catalog.find(target, task), common.with_flags(given, None, objective, goal), as_json
        )
        return
    resolved = evaluate.resolve_target(catalog, target, task, config, given)
    result = evaluate.evaluate(catalog.workspace, resolved, episodes, seed, verbose)
    if verbose and "by_episode" not in result:
        common.say("warning: this environment reports averages only, so no episode is listed", as_json=True)
    rows = [
        [name, formatting.with_interval(value, result["intervals"].get(name))]
        for name, value in result["metrics"].items()
    ]
    facts = [f"{result['episodes']} episodes", f"seed {result['seed']}"]
    # An engine may report further evaluation conditions under its own keys.
    own = {name: value for name, value in result.items() if name not in ("source", "checkpoint")}
    facts += [f"{name} {value}" for name, value in own.items() if isinstance(value, str)]
    heading = f"{resolved.checkpoint.path}: {', '.join(facts)}, 95% intervals"
    common.print_result(
        result, f"{_listing(result.get('by_episode'))}{heading}\n{formatting.table(rows)}", as_json
    )


def _rescore(catalog: Catalog, run: Run, sets: dict[str, str], as_json: bool) -> None:
    if others := sorted(sets.keys() - SCORING_KEYS):
        raise LabError(f"{others[0]} cannot change without training; `lab rerun {run.id} --set` does that")
    config = resolve(catalog.workspace, Recipe.saved_in(run.dir).setting(sets), any_host=True).require_ok()
    reported_score.rescore(catalog.workspace, run, {name: config.values[name] for name in sets})
    for alert in run.progress.alerts:
        common.say(f"warning: {alert.message}; {alert.remedy}", as_json=True)
    document = dict(run.eval or {}) | {"run_id": run.id, "score": run.score}
    common.print_result(document, f"run {run.id}: {run.describe_score() or run.reason}", as_json)


def _listing(episodes: list[dict[str, Any]] | None) -> str:
    if not episodes:
        return ""
    rows = [
        [
            str(number),
            *(
                formatting.number(value) if isinstance(value, float) else str(value)
                for value in episode.values()
            ),
        ]
        for number, episode in enumerate(episodes, 1)
    ]
    return formatting.table([["episode", *episodes[0]], *rows]) + "\n\n"


def watch(
    target: Target = "latest",
    /,
    *,
    gif: Path | None = None,
    speed: float = 1.0,
    episodes: Count = None,
    seed: Seed = None,
    sets: Sets = None,
    config: ConfigOverride = None,
    task: Task = None,
) -> None:
    """Watch a policy play, in the terminal or as a GIF.

    It follows a run's newest checkpoint. Ctrl-C ends it.

    For example:

        lab watch latest
        lab watch best --gif best.gif

    Parameters
    ----------
    gif
        Save it to this file instead.
    speed
        Times as fast as real time, such as 0.5 or 4.
    episodes
        How many. The default is no end, or 3 for a GIF.
    """
    if not playback.SPEEDS[0] <= speed <= playback.SPEEDS[-1]:
        raise LabError(
            f"--speed {speed:g} is outside {playback.SPEEDS[0]:g}..{playback.SPEEDS[-1]:g}; 1 is real time"
        )
    if gif is None and not common.on_terminal():
        raise LabError("there is no terminal to draw in; add --gif FILE")
    if gif and (gif.is_dir() or not gif.parent.is_dir()):
        raise LabError(f"--gif {gif} cannot be written; name a file in a folder that exists")
    if gif and (episodes or 0) > MAX_GIF_EPISODES:
        raise LabError(f"a GIF holds at most {MAX_GIF_EPISODES} episodes; lower --episodes")
    catalog = control.open_catalog(current_workspace())
    follow = not (evaluate.names_a_file(target) or evaluate.baseline_of_named_policy(catalog, target))
    if follow:
        target = _await_checkpoint(catalog, catalog.find(Path(target).name, task).id)
    resolved = evaluate.resolve_target(catalog, target, task, config, parse_assignments(sets or []))
    episodes = episodes or (GIF_EPISODES if gif else None)
    with closing(
        playback.scenes(resolved, follow=follow, live=not gif, episodes=episodes, seed=seed)
    ) as scenes:
        if gif:
            common.say(f"wrote {gif}, {playback.save_gif(scenes, gif, speed):.0f} s long")
        else:
            _draw(playback.Pace(speed).play(scenes))
    if gif and resolved.run and trackers.send_gif(resolved.run, gif):
        common.say(f"sent it to the trackers of run {resolved.run.id}")


def _await_checkpoint(catalog: Catalog, run_id: str) -> str:
    def waiting() -> bool:
        run = catalog.find(run_id)
        return run.active and run.checkpoint is None

    if waiting():
        common.say(f"waiting for the first checkpoint of run {run_id}")
    while waiting():
        time.sleep(1)
        control.recover_runs(catalog.workspace, [catalog.find(run_id)])
        catalog.refresh_active()
    return run_id


def _draw(scenes: Iterable[Scene]) -> None:
    console = Console()
    with Live("starting", console=console, screen=True, auto_refresh=False) as screen:
        for scene in scenes:
            width, height = console.size
            caption = [Segment(formatting.plain(scene["caption"]).center(width)[:width])]
            lines = [*playback.terminal_lines(scene, width, max(1, height - 1)), caption]
            screen.update(SegmentLines(lines, new_lines=True), refresh=True)
