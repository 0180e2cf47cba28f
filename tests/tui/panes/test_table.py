import re

from many_runs import learning_curve


def names(seat):
    return re.findall(r"Z +(rates-\d|paced)", seat.text)


def header(seat):
    return (
        next(line for line in seat.text.split("\n") if re.match(r"\W+run +", line)).strip("\u2502 ").split()
    )


async def test_the_table_shows_what_varies_and_sorts_by_any_column(sweep, cockpit):
    async with cockpit() as seat:
        await seat.press("7")
        await seat.sees("rates-1", "why A pause may help.")
        assert header(seat) == ["run", "name", "lr", "pause", "seed", "score", "steps", "time", "tags"]
        await seat.press("s")
        await seat.until(lambda: names(seat)[:4] == ["rates-4", "rates-6", "rates-5", "paced"])
        await seat.press("left", "left", "left", "s", "s")
        await seat.sees("lr \u25be", "NaN loss at step 5,000")
        await seat.press("+", *"loss", "enter", "s")
        await seat.sees("loss \u25b4")
        lowest = min(sweep[:9] + sweep[10:], key=lambda run: run.progress.metrics["loss"])
        assert names(seat)[0] == lowest.name
        await seat.press("-")
        await seat.sees("rates-1", without="loss \u25b4")
        await seat.pilot.click("#table", offset=(seat.text.split("\n")[3].index("seed"), 1))
        await seat.sees("seed \u25b4")


async def test_seeds_fold_into_a_mean_with_its_interval_and_unfold(sweep, cockpit):
    async with cockpit() as seat:
        await seat.press("7", "f", "s")
        await seat.sees("in 5 configs", "Z 3 seeds", "0.893 [0.841, 0.945]", without="rates-4")
        assert "seed" not in header(seat)
        await seat.press("enter")
        await seat.until(lambda: names(seat)[:3] == ["rates-4", "rates-5", "rates-6"])
        await seat.press("down", "down", "enter")
        await seat.sees("Gauges")
        assert seat.app.runs.run.name == "rates-5"


async def test_a_filter_is_words_on_the_screen_or_a_condition(sweep, cockpit):
    async with cockpit() as seat:
        await seat.press("7", "/", *"lr 0.01 seed 2 which", "enter")
        await seat.sees("Runs 1 of 11", "rates-5")
        await seat.press("/", *"lr < 0.03 and scor > 0.5", "enter")
        await seat.sees("called scor; did you mean")
        await seat.press(*["backspace"] * 6, *"e > 0.8", "enter")
        await seat.sees("Runs 3 of 11, /lr < 0.03 and score > 0.8")
        assert names(seat) == ["rates-6", "rates-5", "rates-4"]
        await seat.press("escape", "escape", "/", *"0.01 \u2192 0.9", "enter")
        await seat.sees("Runs 1 of 11", "NaN loss", "Gauges")


async def test_the_cursor_keeps_its_run_while_a_filter_is_half_typed(sweep, cockpit):
    async with cockpit() as seat:
        await seat.press("7", *["down"] * 6, "/", *"train.lr in (0.01, 0.1)", "enter")
        await seat.sees("Runs 6 of 11")
        assert seat.app.lines.run.name == "rates-5"


async def test_the_view_is_remembered_for_each_task(sweep, copier, cockpit):
    copier.add({"train.width": 64}, 12.5, learning_curve(12, 0), task="maze-0a1b2c")
    async with cockpit() as seat:
        await seat.press("7", "T", *"toy", "enter", "f", "s", "+", *"loss", "enter", "/", *"rates", "enter")
    async with cockpit() as seat:
        await seat.sees("Runs 9 of 12, /rates")
        await seat.press("7")
        await seat.sees("in 3 configs", "score \u25be", "loss")
        await seat.press("escape", "T", *"maze", "enter")
        await seat.sees("Runs 1 of 12, maze-0a1b2c", "maze-0a1b2c best score 12.5", without="loss")
        await seat.press("T", *"all", "enter")
        await seat.sees("Runs 12", " task ")


async def test_columns_scroll_beside_the_run_and_its_score(copier, cockpit):
    for n in range(3):
        copier.add({f"train.setting_number_{k}": 1000 * k + n for k in range(12)}, 0.123 + n)
    async with cockpit((80, 24)) as seat:
        await seat.press("7")
        await seat.sees("number_0", "2.12", "more \u25b8", without="11002")
        await seat.press("left")
        await seat.sees("11002", "2.12", "03-14T091400Z", "\u25c2", without=" 1002  ")
