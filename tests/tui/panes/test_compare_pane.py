import pytest
from support import record_run

from lab.scheduling import control
from lab.store.labels import Labels
from tui.state import comparer


def sweep(lab, configs, group="sweep"):
    lab.script()
    for lr, scores in configs.items():
        for seed, score in enumerate(scores, 1):
            rows = [{"step": n, "time": 6 * n, "score": score * n / 10, "loss": 7 / n} for n in range(1, 11)]
            run = record_run(lab, sets={"train.lr": lr, "train.seed": seed}, score=score, rows=rows)
            Labels(group=group).save(run.dir)


@pytest.fixture
def idle(monkeypatch):
    """Queued runs stay queued."""
    monkeypatch.setattr(control, "wake_supervisor", lambda *_: None)


async def test_a_sweep_under_the_cursor_gets_bands_a_verdict_and_the_steps_to_a_score(lab, cockpit, idle):
    sweep(lab, {0.1: [1, 2, 3], 0.2: [19, 20, 21]})
    async with cockpit((120, 40)) as seat:
        await seat.press("2")
        await seat.sees(
            "lr 0.2 is clearly better than lr 0.1, by 18 [15.7, 20.3].",
            "lr 0.2 (3 seeds)",
            "band: range of seeds",
            "steps to 16",
        )
        await seat.press("tab", "w", "g", *"10", "enter")
        await seat.sees("by time", "time to 10", "0:30 (3 of 3)", "0 of 3", without="S seeds")
        await seat.press("g", *"high", "enter")
        await seat.sees("high is not a score", "time to 10")
        await seat.press("enter", *"loss", "enter")
        await seat.sees("loss 0.7 0.7")


async def test_one_key_queues_the_seeds_that_would_tell_and_they_join_the_marks(lab, cockpit, idle):
    sweep(lab, {0.1: [1], 0.2: [2]}, group=None)
    async with cockpit() as seat:
        await seat.press("space", "2")
        await seat.sees("one seed cannot tell", "S queues 4 seeds")
        await seat.press("tab", "S")
        await seat.sees("Queue 4 more seeds?", "lr 0.2: seeds 2, 3")
        await seat.press("escape")
        assert len(lab.runs()) == 2
        await seat.press("S", "enter", "S")
        await seat.sees("4 seeds under way may tell", "1 + 2 queued", without="S queues")
        assert len(lab.runs()) == 6


async def test_of_many_configs_the_best_are_shown_even_on_a_small_screen(lab, cockpit, idle, monkeypatch):
    monkeypatch.setattr("tui.panes.compare.MAX_RUNS", 5)
    monkeypatch.setattr(comparer, "MAX_RUNS", 5)
    sweep(lab, {number / 10: [number] for number in range(1, 9)})
    async with cockpit((80, 24)) as seat:
        await seat.press("2")
        await seat.sees("lr 0.8 leads", "lr 0.6 (1 seed)", "5 more not drawn", "not shown: 3 more configs")
        await seat.press("tab", "tab", "right")
        await seat.sees("Results \u2190 2 of", "steps to")
