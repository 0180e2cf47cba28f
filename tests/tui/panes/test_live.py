import math

from msgspec.structs import replace
from support import record_run

from lab.analysis.series import TOTAL
from lab.store.labels import Labels, Note


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


async def test_the_log_follows_scrolls_searches_and_finds_errors(lab, cockpit):
    lines = [f"line {number}." for number in range(2000)]
    lines[700], lines[1200] = "ValueError: first", "Traceback (second)"
    run = record_run(lab, lab.script(), log="\n".join([*lines, ""]).encode())
    async with cockpit() as seat:
        await seat.sees("line 1999.", "following")
        await seat.press("enter", "pageup")
        await seat.sees("f follows", without="line 1999.")
        append(run.log, b"fresh\n")
        await seat.press("home")
        await seat.sees("line 0.", without="fresh")
        await seat.press("f")
        await seat.sees("fresh")
        await seat.press("/", *"LINE 42.", "enter")
        await seat.sees("line 42.", "line 45.")
        await seat.press("f", "!")
        await seat.sees("Traceback (second)")
        await seat.press("comma")
        await seat.sees("ValueError: first")
        await seat.press("/", *"absent", "enter")
        await seat.sees("No 'absent' in this log")


async def test_the_log_survives_bars_junk_truncation_and_replacement(lab, cockpit):
    junk = b"\x00\xff\x1b[2J\x1b]0;title\x07[/bold] \x1b[31mred\x1b[0m\n"
    run = record_run(lab, lab.script(), log=junk + b"x" * 5_000_000 + b"\nbar 1%\rbar 2%")
    async with cockpit() as seat:
        await seat.sees("[/bold] red", "5,000,001 bytes in this line", "bar 2%", without="bar 1%")
        assert not {"\x1b", "\x07", "\x00"} & set(seat.text)
        assert "red" in [
            span.style.color.name.replace("color(1)", "red") for span in seat.app.live.log_view.lines[0].spans
        ]
        append(run.log, b"\rbar 3%")
        await seat.sees("bar 3%", without="bar 2%")
        run.log.write_bytes(b"truncated\n")
        await seat.sees("truncated", without="bar 3%")
        lab.write("other", "replaced!\n").replace(run.log)
        await seat.sees("replaced!", without="truncated")


async def test_a_chart_has_a_cursor_zoom_smoothing_log_scale_and_any_metric(lab, cockpit):
    rows = [{"step": step, "score": step, "odd": math.nan if step == 50 else 1.0} for step in range(1, 1001)]
    record_run(lab, lab.script(), rows=rows)
    async with cockpit((100, 30)) as seat:
        await seat.sees("score 1000", "1k\u2524")
        await seat.press("tab", "left")
        await seat.sees("at 1k")
        await seat.press("plus", "plus")
        await seat.sees("zoom 4", "750")
        await seat.press("0", "y", "s")
        await seat.sees("smooth, log", without="zoom 4")
        await seat.press("enter", *"odd", "enter")
        await seat.sees("odd 1", "x 1 NaN")


async def test_neighbouring_charts_share_their_steps_zoom_and_time_axis(lab, cockpit):
    rows = [{"step": n, "time": n / 10, "score": n} | ({"early": 1} if n <= 100 else {}) for n in range(1001)]
    record_run(lab, lab.script(), rows=rows)
    async with cockpit((130, 30)) as seat:
        await seat.sees("score 1000", "early 1")
        assert [line.count(" 500 ") for line in seat.text.splitlines() if " 1k\u2502" in line] == [2]
        await seat.press("tab", "plus", "w")
        await seat.until(lambda: seat.text.count("by time, zoom 2") == 2 == seat.text.count("1m30s"))


async def test_a_continuation_is_charted_from_the_first_step_of_the_run_that_it_finishes(lab, cockpit):
    def rows(first, score):
        return [{"step": first + n, "time": 2 * n, "score": score} for n in range(1, 61)]

    first = record_run(lab, lab.script(), rows=rows(0, 1), state="stopped")
    resume = {"run": first.id, "checkpoint": "c", "step": 30, "score": "", "restores": [], "loses": {}}
    request = replace(first.request, parent=first.id, finishing=True)
    last = record_run(lab, rows=rows(30, 2), score=2, resume=resume, request=request)
    async with cockpit() as seat:
        await seat.sees("score 2", "1\u2524")
        buckets = seat.app.metrics.series(last)["score"].buckets
        assert buckets[TOTAL].tolist() == [1] * 30 + [2] * 60
        await seat.press("2")
        await seat.sees("Ancestry", f"finishes {first.id[5:]} at step 30", "1\u2524")
        await seat.press("tab", "w", "left")
        await seat.sees("score 2 at 3:00")


async def test_the_summary_says_why_and_what_kind_of_score_it_has(lab, cockpit):
    run = record_run(lab, lab.script(), score=1)
    run.eval["source"] = "self-reported"
    run.save()
    Labels(tags=("a", "b"), notes=(Note("", "first"), Note("", "[/] latest"))).save(run.dir)
    (run.dir / "notes.txt").write_text("a hunch\n" * 500)
    async with cockpit((80, 24)) as seat:
        await seat.sees("why: a hunch a hunch", "tags: a, b", "note: [/] latest", "own: self-reported")


async def test_of_thousands_of_metrics_any_is_charted_and_few_are_loaded(lab, cockpit):
    rows = [{"step": step} | {f"m{n:04}": step * n for n in range(5000)} for step in (1, 2, 3)]
    run = record_run(lab, lab.script(), rows=rows)
    async with cockpit() as seat:
        await seat.sees("m0000")
        seat.app.live.charts[0].focus()
        await seat.press("enter", *"m4321", "enter")
        await seat.sees("m4321", str(3 * 4321))
        metrics = seat.app.metrics.series(run)
        assert len(metrics) == 5000 and len(metrics._first.series | metrics._others.series) < 100
