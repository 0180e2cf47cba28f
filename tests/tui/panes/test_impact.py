from tests.lab.query.test_impact import record_sweep
from tests.support import record_run
from tui.panes import impact


async def test_one_key_shows_the_lesson_even_on_a_small_screen(lab, cockpit):
    record_sweep(lab)
    async with cockpit((80, 24)) as seat:
        await seat.press("8")
        await seat.sees(
            "12 runs of toy", "clear", "With lr 0.01, the median score is 51.5", "score by lr (log)"
        )
        await seat.sees("\u2605 best", "\u25c6 selected")
        await seat.press("s")
        await seat.sees("score by lr", without="(log)")
        await seat.press("y")
        await seat.sees("score (log) by lr")


async def test_any_setting_and_metric_can_be_picked_ahead(lab, cockpit):
    record_sweep(lab)
    async with cockpit() as seat:
        await seat.press("8", "down")
        await seat.sees("score by seed", "seed is not ranked")
        await seat.press("v", *"loss", "enter", "up")
        await seat.sees("With lr 0.001, the median loss is 0.1 over 4 runs", "\u2605 lowest")
        await seat.press("enter", *"pause", "enter")
        await seat.sees("loss by pause", "pause is 0 in every run", without="log x")


async def test_it_follows_the_task_the_filter_and_the_marks(lab, cockpit):
    record_sweep(lab)
    record_run(lab, lab.script(name="other"), score=1)
    async with cockpit() as seat:
        await seat.press("8")
        await seat.sees("1 run of other", "One run is too few")
        await seat.press("escape", "down")
        await seat.sees("12 runs of toy")
        await seat.press("/", *"lr<0.05", "enter", "end")
        await seat.sees("8 runs of toy")
        await seat.press("space", "home", "down", "space")
        await seat.sees("2 marked runs of toy", "Too few runs to tell")


async def test_it_ranks_again_only_when_results_change(lab, cockpit, monkeypatch):
    record_sweep(lab)
    ranked = []
    monkeypatch.setattr(impact, "Impact", lambda *given, real=impact.Impact: ranked.append(1) or real(*given))
    async with cockpit() as seat:
        await seat.press("8", "escape", "down", "down", "1", "8", "t")
        await seat.sees("12 runs of toy")
        assert len(ranked) == 1
        record_run(lab, sets={"train.lr": 1.0}, state="failed")
        await seat.sees("13 runs of toy", "1 failed, ranked last", "failed\u250a")


async def test_a_click_on_a_mark_opens_its_run(lab, cockpit):
    best = record_sweep(lab)[7]
    async with cockpit() as seat:
        await seat.press("8")
        await seat.sees("\u2605 best")
        y, line = next((y, line) for y, line in enumerate(seat.text.splitlines()) if "\u2605" in line)
        await seat.pilot.click(offset=(line.index("\u2605"), y))
        await seat.until(lambda: seat.app.pane is seat.app.live and seat.app.lines.run.id == best.id)


async def test_an_empty_workspace_says_so(cockpit):
    async with cockpit() as seat:
        await seat.press("8", "enter", "v", "s", "y", "down")
        await seat.sees("No training run is shown", without="metric")
