import shlex
import sys

import pytest
from support import record_run

from lab.scheduling.drafts import Draft, values_in
from lab.scheduling.plans import Plan
from lab.store.catalog import Catalog


@pytest.mark.parametrize(
    ("text", "baseline", "values"),
    [
        ("0.1,0.2", 0.5, ["0.1", "0.2"]),
        ("16, 32", 8, ["16", "32"]),
        ("1M,2M", 8, ["1M", "2M"]),
        ("0,003", 0.5, ["0,003"]),
        ("1,000,000", 8, ["1,000,000"]),
        ("1,5M", 8, ["1,5M"]),
        ("[1, 2]", [3], ["[1, 2]"]),
        ("[1, 2], [3]", [3], ["[1, 2]", "[3]"]),
        ('"a,b"', "c", ["a,b"]),
        ("64, 128", "64,64", ["64, 128"]),
        ('"64,64", "32"', "64,64", ["64,64", "32"]),
    ],
)
def test_a_comma_makes_a_grid_only_where_it_can_mean_nothing_else(text, baseline, values):
    assert values_in(text, baseline) == values


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("--seeds", "0"),
        ("--seeds", "some"),
        ("--name", "best"),
        ("--tags", "a,,b"),
        ("--for", "1m"),
        ("--on", "x"),
    ],
)
def test_a_bad_option_is_a_problem_of_its_own_field(lab, flag, text):
    plan = Plan.of(Draft.of_baseline(lab.workspace, lab.script()).with_option(flag, text))
    assert (plan.ok, [problem.key for problem in plan.problems]) == (False, [flag])


def test_the_estimate_counts_every_run_and_the_slots(lab):
    record_run(lab, lab.script(), usage={"sps": 1})
    lab.settings(max_parallel=2)
    draft = Draft.of_baseline(lab.workspace, "toy").with_option("--seeds", "2")
    draft = draft.with_typed(draft.check().keys["train.total_timesteps"], "60, 120", 3)
    assert Plan.of(draft).describe_time(Catalog(lab.workspace)) == "about 3:00, 2 at a time"
    assert not Plan.of(draft.with_option("--seeds", "501")).ok


def test_a_typed_command_is_given_the_seeds(lab):
    lab.write("train.py", "import argparse\nargparse.ArgumentParser().add_argument('--seed', type=int)")
    draft = Draft.of_baseline(lab.workspace, f"-- {shlex.quote(sys.executable)} train.py")
    assert Plan.of(draft.with_option("--seeds", "2")).config.values["command"][-2:] == [
        "--seed",
        "{train.seed}",
    ]
