import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lab.errors import LabError
from lab.query.rows import Rows
from lab.query.where import parse
from lab.store.catalog import Catalog


@pytest.fixture
def matching(lab, copier):
    loss = [{"step": 2_000_000, "train/loss": 0.25}]
    copier.add(
        {"train.lr": 3e-4, "train.opt": "adam", "train.big": True}, 0.9, loss, name="a", tags=["x", "y z"]
    )
    copier.add(
        {"train.lr": 0.01, "train.opt": "sgd", "train.big": False}, -2, name="b", group="g", seconds=3700
    )
    copier.add(
        {"train.lr": 0.1}, rows=[{"step": 5, "train/loss": "nan"}], name="c", state="failed", why="A Hunch"
    )
    rows = Rows(Catalog(lab.workspace))

    def names(text):
        test = parse(text, rows)
        return "".join(row.get("name") for row in rows.values() if test(row))

    return names


CONDITIONS = {
    "train.lr < 0.03 and score > 0.5": "a",
    "lr=3e-4": "a",
    "lr == 0.0003 OR lr>=.1": "ac",
    "0.001 < lr <= 0.1": "bc",
    "0.01 >= lr": "ab",
    "score > -2.5 && score < 0": "b",
    "score \u2264 \u22122": "b",
    "lr < 1 or lr < 1 and score > 5": "abc",
    "(lr < 1 or lr < 1) and score > 5": "",
    "not score > 0": "bc",
    "score = unset": "c",
    "score != unset": "ab",
    "opt = adam": "a",
    "opt = \u201csgd\u201d": "b",
    "opt != adam": "b",
    "opt in (adam, 'sgd')": "ab",
    "opt not in [adam]": "b",
    "big = true": "a",
    "big = False": "b",
    "big = 1": "",
    "lr in (0.01,0.1)": "bc",
    "steps >= 2M": "a",
    "steps = 2_000_000": "a",
    "time > 1h": "b",
    "time = 1:15": "ac",
    "time > 1:01:00": "b",
    "train/loss < 1": "a",
    "metrics.train/loss > 0": "a",
    "train/loss = nan": "c",
    "final.score > 0": "a",
    "tag = x": "a",
    "tags = 'y z'": "a",
    "tags != x": "bc",
    "group != g": "ac",
    "state = failed": "c",
    "why ~ hunch": "c",
    "created_at <= 2026-03-14": "abc",
    "created_at > '2026-03-14 09:07'": "c",
    "created_at < 2026-3-14T9:07": "a",
    "created_at >= 2026-03-14T11:07+02:00": "bc",
    "created_at = 2026-03-14": "abc",
    "created_at != 2026-03": "",
    "tag = none_has": "",
}
MISTAKES = {
    "lrr < 1": "did you mean lr",
    "lr < 0,03": "0,03 has a comma",
    "lr < fast": "fast is not a number",
    "lr <": "a value is missing at the end",
    "lr": "a comparison such as < or = is missing",
    "lr < 1 score > 0": "`and` or `or` is missing before score",
    "(lr < 1": "a closing bracket is missing",
    "opt = 'adam": "the ' is not closed",
    "state = faild": "did you mean failed",
    "score = high": "score is a number",
    "steps > 2m": "write 2M",
    "created_at > yesterday": "is not a date",
    "created_at < 2026-13-01": "is not a date",
    "tag != y": "no run's tags is y; did you mean",
    "opt not in (adm)": "did you mean adam",
    "task = toy": "did you mean toy-",
    "lr != O.1": "train.lr is a number",
    "": "a key is missing",
    "(" * 5000: "too much is nested",
    "__import__('os').system('touch ran') > 0": "no run has a field, setting or metric called __import__",
}


def test_conditions_choose_the_runs_that_meet_them(matching):
    assert {text: matching(text) for text in CONDITIONS} == CONDITIONS


def test_a_mistake_is_named_and_nothing_is_run_as_code(lab, matching):
    for text, cause in MISTAKES.items():
        with pytest.raises(LabError) as refused:
            matching(text)
        assert cause in str(refused.value), text
    assert not (lab.folder / "ran").exists()


WORDS = [
    *("lr", "score", "time", "tags", "created_at", "state", "in", "not", "and", "or", ">=", "!="),
    *("1", "-1e999", "2k", "1:30", "nan", "x", "''", *'<=~(),"!&'),
]


@settings(deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=7))
def test_any_text_is_a_condition_or_a_mistake(matching, words):
    try:
        assert set(matching(" ".join(words))) <= set("abc")
    except LabError as error:
        assert "; " in str(error)
