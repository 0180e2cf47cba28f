import pytest
from older_workspace import write_workspace
from support import SLOW, record_run

from lab.formatting import short_id
from lab.scheduling import control
from lab.store import queue


async def test_the_first_run_is_two_keys_away_and_quitting_leaves_it_training(lab, cockpit):
    lab.script('import time; print(\'{"step": 1, "score": 4}\'); time.sleep(300)')
    async with cockpit((80, 24)) as seat:
        await seat.sees("No runs yet", "toy", "drone_quick")
        await seat.press("n", "enter")
        await seat.sees("1 running", "33%", '"score": 4')
        await seat.until(
            lambda: "n/a" not in next(line for line in seat.text.split("\n") if "Mem run" in line)[:17]
        )
        await seat.press("q")
    async with cockpit() as seat:
        await seat.sees("1 running", "training")


@pytest.mark.needs("pufferlib")
async def test_an_environment_is_started_by_typing_its_name(lab, cockpit):
    control.set_paused(lab.workspace, True)
    async with cockpit() as seat:
        await seat.press("n", *"Acrobot-v1")
        await seat.sees("an environment, a config's path or -- COMMAND")
        await seat.press("enter")
        await seat.sees("1 queued", "[lab] engine puffer: ")
    assert lab.runs()[0].request.env_name == "Acrobot-v1"


async def test_an_unreadable_gpu_is_not_zero(lab, cockpit, monkeypatch):
    monkeypatch.setattr("lab.system.gpu.nvml", lambda: None)
    monkeypatch.setenv("PATH", "")
    async with cockpit() as seat:
        await seat.until(lambda: "%" in seat.text)
        await seat.sees("GPU        n/a")


async def test_the_queue_is_paused_reordered_and_cancelled(lab, cockpit):
    lab.script()
    async with cockpit() as seat:
        await seat.press("p")
        await seat.sees("queue paused")
        first, second = lab.queue("toy"), lab.queue("toy", {"train.lr": 0.5})
        await seat.sees("2 queued", "lr 0.01 → 0.5")
        await seat.press("down", "K")
        await seat.until(lambda: queue.read(lab.workspace).order == [second, first])
        await seat.press("x")
        await seat.sees(f"Stop {second}?")
        await seat.press("enter")
        await seat.sees("cancelled before it started")
        await seat.press("p")
        await seat.until(lambda: lab.run(first).state == "finished")


async def test_a_queued_run_says_what_it_waits_for(lab, cockpit):
    control.prepare(lab.workspace)
    with lab.workspace.lock(control.supervisor_lock()):
        run_id = lab.queue(lab.script())
        async with cockpit() as seat:
            await seat.sees("1 queued", without="waits for")
            with queue.editing(lab.workspace) as listed:
                listed.waits[run_id] = "memory"
            await seat.until(lambda: seat.text.count("waits for memory") == 2)


async def test_runs_are_filtered_and_sorted_and_say_why_they_failed(lab, cockpit):
    lab.script()
    high, low = record_run(lab, score=0.9), record_run(lab, score=0.1)
    record_run(lab, state="failed", reason="NaN loss [/oops]")
    async with cockpit() as seat:
        await seat.sees("Runs 3", "NaN loss [/oops]", f"*{short_id(high.id)}", "best score 0.9")
        await seat.press("s")
        assert [line.key for line in seat.app.runs.items[:2]] == [high.id, low.id]
        await seat.press("/", *"fail", "enter")
        await seat.sees("Runs 1 of 3, /fail, by score")
        await seat.press("escape")
        await seat.sees("Runs 3")


@pytest.mark.parametrize(("key", "place"), [("b", 0), ("l", 1)])
async def test_one_key_resumes_after_saying_what_from(lab, cockpit, key, place):
    lab.script()
    source = [lab.train("toy", {"train.lr": lr}) for lr in (0.5, 0.1)][place]
    async with cockpit() as seat:
        await seat.press(key)
        await seat.sees(f"resuming from run {source.id}, step 3, score {source.score:g}", "restores:")
        assert len(lab.runs()) == 2
        await seat.press("enter")
        await seat.sees("starting at 3")
    assert lab.runs()[-1].resume["run"] == source.id


@pytest.mark.slow
async def test_a_run_is_resumed_as_soon_as_its_log_says_that_it_stopped(lab, cockpit):
    run = lab.training(lab.queue(lab.script(), SLOW))
    async with cockpit() as seat:
        seat.app.watcher.poll = lambda: None  # the list goes on saying that it runs
        # The runner writes to the labbook between the log's last line and the record.
        with lab.workspace.lock("labbook"):
            control.stop(lab.workspace, run)
            await seat.until(lambda: "stopped on request" in run.log.read_text())
            seat.send("r")
            await seat.sees("Checking...")
            assert lab.run(run.id).active
        await seat.sees(f"resuming from run {run.id}")


@pytest.mark.parametrize(
    ("reader", "subject"),
    [("lab.store.catalog.Catalog.refresh", "runs"), ("tui.state.run_metrics.add_rows", "metrics")],
)
async def test_an_error_while_reading_is_shown_and_updates_go_on(lab, cockpit, monkeypatch, reader, subject):
    lab.script()
    async with cockpit() as seat:
        with monkeypatch.context() as patch:
            patch.setattr(reader, lambda *_: 1 / 0)
            record_run(lab, score=0.25, rows=[{"step": 1, "score": 3}, {"step": 2, "score": 777}])
            await seat.sees(f"cannot read {subject}", "ZeroDivisionError")
        await seat.sees("best score 0.25", "777", without=f"cannot read {subject}")


async def test_alerts_come_with_their_remedy(lab, cockpit):
    source = 'import time; print(\'{"step": 1, "reward": NaN}\'); time.sleep(300)'
    lab.queue(lab.script(source), SLOW)
    async with cockpit() as seat:
        await seat.sees("! NaN: reward is not finite; check rewards", "[lab] warning: NaN")


async def test_help_palette_theme_and_mouse(lab, cockpit):
    lab.script()
    older, _ = record_run(lab, log=b"the older log\n"), record_run(lab)
    async with cockpit() as seat:
        await seat.pilot.click("#runs", offset=(5, 3))
        await seat.sees("the older log")
        await seat.pilot.click("TabRow", offset=(12, 0))
        await seat.sees("marks runs to compare with this one")
        await seat.press("?")
        await seat.sees("Warm-start from the task's best")
        await seat.press("escape", "t")
        assert not seat.app.current_theme.dark
        await seat.press("ctrl+p", *"Pause or")
        await seat.sees("Pause or resume the queue", without="Start a baseline")
        await seat.press("enter")
        await seat.sees("queue paused")
        assert seat.app.runs.current.key == older.id
    control.set_paused(lab.workspace, False)


async def test_an_existing_workspace_opens_whole(lab, cockpit):
    write_workspace(lab.workspace)
    async with cockpit() as seat:
        await seat.sees("Runs 31", "avg 1715.8")
        await seat.press("/", *"144826", "enter")
        await seat.sees("(training average)", "PufferLib 3.0")
        assert seat.text.count("PufferLib 3.0") == 1
        await seat.press("4")
        await seat.sees("135 entries")
    assert not lab.workspace.internals.exists()
