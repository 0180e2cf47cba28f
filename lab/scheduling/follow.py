"""Follows runs from a terminal or a pipe until they end."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from engines.scores import percent
from lab import formatting
from lab.errors import DONE, FAILED, INTERRUPTED
from lab.lifecycle import events, finalize, hook
from lab.scheduling import control
from lab.store.catalog import read_run
from lab.store.run import FINISHED, STOPPED, Run
from lab.store.workspace import Workspace
from lab.system import desktop
from lab.system.tail import Tail

POLL_SECONDS = 0.1
RECOVER_SECONDS = 2.0


def exit_code(runs: list[Run]) -> int:
    states = {run.state for run in runs}
    return DONE if states <= {FINISHED} else INTERRUPTED if states <= {FINISHED, STOPPED} else FAILED


def until_ended(workspace: Workspace, runs: list[Run], timeout: float | None = None) -> Iterator[list[Run]]:
    """Polls and yields the runs until none is active or the timeout. The last yield is the final state."""
    started = recovered_at = time.monotonic()
    while True:
        now = time.monotonic()
        timed_out = timeout is not None and now - started >= timeout
        runs = [_latest(run, timed_out) if run.active else run for run in runs]
        yield runs
        if timed_out or not any(run.active for run in runs):
            return
        if now - recovered_at > RECOVER_SECONDS:
            recovered_at = now
            control.recover_runs(workspace, runs)
        time.sleep(POLL_SECONDS)


def _latest(known: Run, timed_out: bool) -> Run:
    """While there is time, a run has ended only once it is committed too."""
    run = read_run(known.dir)
    return run if run.active or timed_out or finalize.is_closed(run) else known


def log_lines(tail: Tail, to_the_end: bool) -> Iterator[str]:
    """New lines of a log. Of a line with carriage returns, only the text after the last is kept."""
    while True:
        lines, behind = tail.lines(), tail.behind
        if to_the_end and not behind and tail.unfinished_line():
            lines.append(tail.unfinished_line())
        for line in lines:
            yield formatting.plain(line.decode(errors="replace").rstrip("\r").rpartition("\r")[2])
        if not behind:
            return


@contextmanager
def counting_interrupts() -> Iterator[list[int]]:
    """Records SIGINT and SIGTERM instead of exiting. SIGHUP still ends only this process."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda number, _: received.append(number)) for number in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def show_until_ended(workspace: Workspace, runs: list[Run], output: TextIO) -> list[Run]:
    """Shows the runs to their end. An interrupt stops them with a checkpoint, and a second kills them."""
    tails = {run.id: Tail(run.log) for run in runs}
    handled, stalled, ended = 0, set(), set()
    method = workspace.last_valid_settings().notify

    def new_lines(run: Run) -> list[str]:
        label = f"{run.id}  " if len(runs) > 1 else ""
        return [label + line for line in log_lines(tails[run.id], not run.active)]

    with counting_interrupts() as interrupts, display(output) as show:
        for latest in until_ended(workspace, runs):
            lines = [line for run in latest if run.id not in ended for line in new_lines(run)]
            ended = {run.id for run in latest if not run.active}
            for run in latest:
                if run.active and run.id not in stalled and (event := events.of_run(run)):
                    stalled.add(run.id)
                    desktop.notify(output, event.text, method)
            if len(interrupts) > handled:
                handled = len(interrupts)
                control.stop_all(workspace, latest, "interrupted", force=handled > 1)
                lines.append(
                    "stopping with a checkpoint; interrupt again to kill" if handled == 1 else "killing"
                )
            show(lines, latest)
        hook.wait_briefly(workspace, ended)
        show([line for run in latest for line in new_lines(run) if hook.WARNING in line], latest)
    if not handled:
        desktop.notify(output, events.summary([*filter(None, map(events.of_run, latest))]), method)
    return latest


@contextmanager
def display(output: TextIO) -> Iterator[Callable[[list[str], list[Run]], None]]:
    """Yields a function that prints lines and, on a terminal, draws a progress bar for each run below."""
    if not output.isatty():
        yield lambda lines, _: print(*lines, sep="\n", file=output, flush=True) if lines else None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(file=output, highlight=False, markup=False, emoji=False)
    columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[done]:>4}")
    status = TextColumn("{task.fields[status]}", markup=False)
    with Progress(*columns, status, console=console, auto_refresh=False) as progress:
        bars = {}

        def show(lines: list[str], runs: list[Run]) -> None:
            if lines:
                console.print("\n".join(lines), soft_wrap=True)
            for run in runs:
                if run.id not in bars:
                    bars[run.id] = progress.add_task(
                        run.id, total=run.request.total_steps, done="", status=""
                    )
                steps, total = run.progress.steps, run.request.total_steps
                progress.update(
                    bars[run.id], completed=steps, total=total, done=_done(run), status=_status(run)
                )
            progress.refresh()

        yield show


def _done(run: Run) -> str:
    if run.fraction_done is None:
        return ""
    return percent(run.fraction_done) if run.state == FINISHED else formatting.progress(run.fraction_done)


def _status(run: Run) -> str:
    if run.progress.phase != "training":
        return run.progress.phase or run.state
    left = f"  {formatting.duration(run.seconds_left)} left" if run.seconds_left is not None else ""
    return f"SPS {formatting.count(run.progress.usage.get('sps'))}{left}"
