"""Keys that arrive together, as from key repeat, a slow link or a busy machine."""

import asyncio
import os
import random
import threading

import pytest
from support import record_run
from textual import events

from lab.scheduling import control
from lab.store import labbook, queue
from tui.widgets.dialogs import Prompt

# Not the keys that quit, nor ctrl+o, which needs a terminal.
KEYS = [
    *"neblrxpKJ/!omaEdzt?12345678svfgy+-0,.jkTAuD#RMwc",
    *("space", "tab", "shift+tab", "backspace", "left", "right", "home", "end", "pageup", "pagedown"),
    *("ctrl+s", "ctrl+n", "ctrl+r", "ctrl+t", "ctrl+b", "ctrl+p"),
    *("enter", "escape", "up", "down") * 3,
]
FIRST_SEED, SEEDS = int(os.environ.get("FIRST_SEED", 1)), int(os.environ.get("SEEDS", 3))


def notes(lab):
    return [entry.observation for entry in labbook.read(lab.workspace) if entry.action == "note"]


async def test_keys_typed_ahead_reach_the_dialog_or_the_editor_in_order(lab, cockpit):
    record_run(lab, lab.script())
    control.set_paused(lab.workspace, True)
    async with cockpit((100, 30)) as seat:
        seat.send(*"mpx qq", "backspace", "enter", "m")
        seat.app.post_message(events.Paste("pasted"))
        await seat.press("enter", "e", *"77", *["down"] * 3, "5", "ctrl+n", "ctrl+s", "ctrl+s", "x", "enter")
    assert notes(lab) == ["px q", "pasted"]
    assert queue.read(lab.workspace).paused
    _, edited = lab.runs()
    assert edited.request.changes == {"train.total_timesteps": (3, 77), "train.lr": (0.01, 1.0)}
    assert edited.reason == "cancelled before it started"


async def test_a_dialog_is_answered_once(lab, cockpit):
    lab.script()
    control.set_paused(lab.workspace, True)
    async with cockpit((100, 30)) as seat:
        for keys in ("mnote", "n", "x", "?", "/toy"):
            await seat.press(*keys, "enter", "enter", "escape")
            assert len(seat.app.screen_stack) == 1
        # The mouse can answer twice too, and its clicks do not wait their turn.
        await seat.press("m")
        dialog = seat.app.screen
        dialog.dismiss("clicked")
        dialog.dismiss("clicked")
        await seat.until(lambda: notes(lab) == ["note", "clicked"])
    assert [run.state for run in lab.runs()] == ["stopped"]


async def test_keys_meant_for_an_editor_that_does_not_open_are_not_commands(lab, cockpit, monkeypatch):
    record_run(lab, lab.script())
    answered = threading.Event()

    def hanging_disk(*_):
        answered.wait(60)
        raise OSError("stale file handle")

    monkeypatch.setattr("lab.config.recipes.Recipe.saved_in", hanging_disk)
    monkeypatch.setattr("tui.state.key_queue.PATIENCE_SECONDS", 0)
    async with cockpit((100, 30)) as seat:
        seat.send("e", "p")
        await seat.sees("Your keys wait")
        await seat.press("escape", "?")
        await seat.sees("Starting runs")
        answered.set()
        await seat.sees("stale file handle")
        await seat.press("escape", "e", "p")
    assert not queue.read(lab.workspace).paused


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(FIRST_SEED + n, marks=pytest.mark.slow) for n in range(SEEDS))]
)
async def test_random_bursts_of_keys_leave_the_cockpit_working(lab, cockpit, monkeypatch, seed):
    """`SEEDS=100 pytest -k random_bursts` tries more."""
    rows = [{"step": step, "score": step / 10, "loss": 1 / step} for step in range(1, 9)]
    record_run(lab, lab.script(), score=0.5, rows=rows, log=b"first\nValueError: second\n")
    record_run(lab, sets={"train.lr": 0.2}, rows=rows, state="stopped")
    monkeypatch.setattr("lab.scheduling.control.wake_supervisor", lambda _: None)
    monkeypatch.setattr("autopilot.launch.start", lambda *_: None)
    monkeypatch.setattr("lab.config.recipes.offered", lambda _: [("toy", "")])
    chance = random.Random(seed)
    async with cockpit(chance.choice([(80, 24), (120, 36)])) as seat:
        for _ in range(20 if seed else 5):
            if chance.random() < 0.3:
                lab.workspace.inbox.write_text(chance.choice(['{"train.lr": 0.5}', '{"train.lr": 5}', "{"]))
            for key in chance.choices(KEYS, k=chance.randint(1, 10)):
                seat.send(*[key] * chance.choice([1, 1, 1, 2]))
            await (seat.press() if chance.random() < 0.5 else asyncio.sleep(chance.random() / 20))
        await seat.press()
        await seat.press(*["escape"] * 4, "m")
        assert isinstance(seat.app.screen, Prompt)
        await seat.press(*"all there", "enter")
    assert notes(lab)[-1] == "all there"
