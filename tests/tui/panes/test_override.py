import json

import pytest
from support import record_run

from lab.scheduling import control
from lab.store import labbook

TO_LEARNING_RATE = ["down"] * 3


@pytest.mark.needs("pufferlib")
async def test_the_form_checks_each_keystroke_and_queues_only_what_is_valid(lab, cockpit):
    parent = record_run(lab, "drone_quick", usage={"sps": 10_000})
    control.set_paused(lab.workspace, True)
    async with cockpit() as seat:
        await seat.press("e")
        await seat.sees(
            "batch_size 8192", "valid, about 1:40", "Agent steps to train for", "1000..1000000000"
        )
        await seat.press(*TO_LEARNING_RATE, "7")
        await seat.sees("7 is outside 1e-06..1", "ctrl+n sets 1")
        await seat.press("ctrl+s")
        await seat.sees("Not queued")
        await seat.press("ctrl+n")
        await seat.sees("train.learning_rate = 1.0", "valid")
        await seat.press("pagedown", "up", "up", "down", "down", "down", "8")
        await seat.sees("train.bptt_horizon = 8", "batch_size 2048")
        await seat.press("down", "enter", "ctrl+s")
        await seat.sees("1 queued")
    _, queued = lab.runs()
    assert queued.request.parent == parent.id
    changed = {name: new for name, (_, new) in queued.request.changes.items()}
    assert changed == {"train.learning_rate": 1.0, "train.bptt_horizon": 8, "train.optimizer": "adamw"}


async def test_raw_json_and_the_form_are_one_draft(lab, cockpit):
    record_run(lab, lab.script(), {"train.lr": 0.3})
    async with cockpit() as seat:
        await seat.press("3")
        await seat.sees("train.lr", "0.3")
        await seat.press("ctrl+t", "right", *'"train.lr": ')
        await seat.sees("not valid JSON at line 1")
        await seat.press("ctrl+s")
        await seat.sees("Not queued")
        await seat.press(*"0.25", "ctrl+t")
        await seat.sees("*train.lr", "0.25", without="Override as JSON")
        await seat.press("ctrl+q")
        await seat.sees("The override you edited was not queued")


async def test_a_proposal_shows_however_it_is_written_and_is_accepted(lab, cockpit):
    record_run(lab, lab.script())
    inbox = lab.workspace.inbox
    async with cockpit() as seat:
        with inbox.open("w") as pieces:
            print('{"train": ', file=pieces, flush=True)
            await seat.sees("not valid JSON")
            print('{"lr": 5}}', file=pieces, flush=True)
        await seat.sees("5 is outside", without="accept")
        lab.write("p.json", '{"train.lr": 0.5}').replace(inbox)
        await seat.sees("lr 0.01 → 0.5", "passes every check")
        await seat.press("a", "a")
        await seat.sees("score 5 (self-reported)", without="Proposal")
    assert len(lab.runs()) == 2
    assert not inbox.exists()


@pytest.mark.slow
async def test_the_banner_offers_only_keys_that_reach_it(lab, cockpit):
    record_run(lab, lab.script())
    lab.write(lab.workspace.inbox, '{"train.lr": 5}')
    async with cockpit() as seat:
        await seat.sees("5 is outside", "d reject")
        await seat.press("a")
        await seat.sees("!train.lr", "esc to answer it", without="d reject")
        await seat.press("escape")
        await seat.sees("d reject")
        await seat.press("d", "enter")
    assert labbook.read(lab.workspace)[-1].action == "proposal rejected"


async def test_a_proposal_that_fits_two_baselines_asks_and_is_shown_exactly(lab, cockpit):
    for name in ("meant", "last"):
        record_run(lab, lab.script(name=name))
    control.set_paused(lab.workspace, True)
    lab.write(lab.workspace.inbox, '{"train.lr": 0.43217}')
    async with cockpit() as seat:
        await seat.sees("Proposal for which baseline?", "0.43217")
        await seat.press("a", *"meant", "enter")
        await seat.sees("1 queued", "lr 0.01 → 0.43217", without="Proposal")
    assert lab.runs()[-1].request.baseline == "meant"


async def test_a_proposal_is_noticed_without_file_events(lab, cockpit, monkeypatch):
    def no_events(*_, **__):
        raise OSError("inotify watch limit reached")

    monkeypatch.setattr("lab.system.file_events.watch", no_events)
    record_run(lab, lab.script())
    async with cockpit() as seat:
        await seat.pilot.pause(0.3)
        lab.write("p.json", '{"train.lr": 0.5}').replace(lab.workspace.inbox)
        await seat.sees("lr 0.01 → 0.5")


async def test_a_proposal_never_overwrites_an_edit_and_a_rejected_one_is_kept(lab, cockpit):
    record_run(lab, lab.script())
    async with cockpit() as seat:
        await seat.press("e")
        await seat.sees("valid")
        await seat.press(*"77")
        lab.workspace.inbox.write_text('{"train.lr": 0.5}')
        await seat.sees("lr 0.01 → 0.5", "train.total_timesteps = 77")
        await seat.press("escape", "E")
        await seat.sees("Replace your edit?")
        await seat.press("escape")
        await seat.sees("train.total_timesteps = 77")
        await seat.press("E", "enter")
        await seat.sees("*train.lr", "train.total_timesteps = 3")
        await seat.press("escape", "d", "enter")
        await seat.sees(without="Proposal for")
    (kept,) = lab.workspace.inbox.parent.glob("rejected/*")
    assert json.loads(kept.read_text()) == {"train.lr": 0.5}
    assert labbook.read(lab.workspace)[-1].action == "proposal rejected"


async def test_the_columns_are_named_whenever_there_is_room(lab, cockpit):
    record_run(lab, lab.script())
    async with cockpit((80, 24)) as seat:
        await seat.press("3")
        await seat.sees("train.lr", "valid", without="key, value")
        await seat.pilot.resize_terminal(160, 44)
        await seat.sees("key, value, baseline, range")


async def test_a_long_value_stays_in_its_column(lab, cockpit):
    record_run(lab, lab.script(top=f'sources = ["{"x" * 150}*"]'))
    async with cockpit((200, 55)) as seat:
        await seat.press("3")
        await seat.sees("task_keys", '["xxx')
        rows = seat.text.splitlines()
        short, long = (next(row for row in rows if f" {key} " in row) for key in ("task_keys", "sources"))
        assert long.index("[") == short.index("[")
