"""A command after `--`, in place of a config."""

import argparse
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import run_script

from engines.command.script import Script
from engines.command.template import fill
from engines.util.dotted_keys import flatten
from lab.config.commands import as_config
from lab.snapshots.store import CodeStore

SCRIPT = """
    import argparse
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--env")
    parser.add_argument("--cuda", action="store_true")
    options = parser.parse_args()
    print(f"step=1 score={options.lr} lucky={options.seed} batches={options.batch_size}")
"""
COMMAND = ["--", sys.executable, "train.py", "--lr", "0.5"]


@pytest.mark.parametrize(
    ("typed", "keys"),
    [
        ("t.py --lr 3e-4", {"lr": 3e-4}),
        ("t.py --lr=3e-4", {"lr": 3e-4}),
        ("t.py lr=3e-4 +optim.name=adam", {"lr": 3e-4, "optim.name": "adam"}),
        ("t.py optim=adam optim.lr=0.1 env.seed=4", {"optim": "adam", "optim_lr": 0.1, "seed": 4}),
        ("t.py --min-reward -5 --cuda --layers 64 64 --tag a --tag b", {"min_reward": -5}),
        ("t.py --id 007 --version 1.10 --name {x} --api-key abc", {"id": "007", "version": "1.10"}),
        ("-X dev -m pkg.train --total-timesteps 1e5", {"total_timesteps": 100_000}),
    ],
)
def test_options_become_keys_and_the_command_means_what_was_typed(lab, typed, keys):
    lab.write("t.py", "")
    words = ["python", *typed.split()]
    config = lab.resolve(as_config(words)).require_ok()
    unset = {"seed": 1, "device": "auto", "total_timesteps": None}
    assert flatten(config.nested["train"]) == unset | keys
    respelt = " ".join(words).replace("3e-4", "0.0003").replace("1e5", "100000")
    assert fill(config.values["command"], config.values) == respelt.split()


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.floats(allow_subnormal=False, allow_nan=False, allow_infinity=False))
def test_any_number_is_spelt_so_that_argparse_and_yaml_take_it(number):
    parser = argparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("--x", type=float)
    words = fill(["--x", "{x}"], {"x": number})
    assert parser.parse_args(words).x == yaml.safe_load(words[1]) == number


@pytest.mark.slow
def test_seeds_and_a_grid_reach_a_script_that_declares_them(lab):
    lab.write("train.py", SCRIPT)
    lab.settings(max_parallel=2)
    done = lab(
        "run", "--json", "--seeds", 2, "--grid", "train.batch_size=4,8", "--set", "train.lr=-5e-5", *COMMAND
    )
    seen = {(run.score, run.progress.metrics["lucky"], run.progress.metrics["batches"]) for run in lab.runs()}
    assert seen == {(-5e-5, seed, size) for seed in (1, 2) for size in (4, 8)}, done.stdout
    groups = lab.json("compare", *(run.id for run in lab.runs()))["groups"]
    assert [len(group["runs"]) for group in groups] == [2, 2]


@pytest.mark.slow
def test_a_setting_that_cannot_reach_the_script_is_not_passed_over(lab):
    lab.write("train.py", "print('score=1')")
    assert "train.gamma would never reach" in lab("run", "--set", "train.gamma=0.9", *COMMAND, code=2).stderr
    assert "one result for all seeds" in lab("run", "--headless", "--seeds", 2, *COMMAND).stdout


@pytest.mark.slow
def test_a_run_is_listed_with_what_was_typed_differently(lab):
    run_script(lab, SCRIPT, "--lr", 0.5, "--seed", 2)
    run_script(lab, SCRIPT, "--lr", 0.25, "--seed", 2)
    assert lab("ls").stdout.endswith("  lr 0.5 → 0.25\n")


def test_a_whole_number_stays_a_float_where_the_script_says_so(lab):
    lab.write("train.py", SCRIPT)
    flags = ["--knob", "train.lr=0..2", "--override", lab.write("half.json", '{"train.lr": 0.5}')]
    lab("check", *flags, "--", "python", "train.py", "--lr", "0")
    lab.write("train.py", SCRIPT.replace("type=float", "type=int"))
    lab("check", *flags, "--", "python", "train.py", "--lr", "0", code=2)


def test_runs_on_another_environment_are_another_task(lab):
    lab.write("train.py", SCRIPT)

    def task(*words):
        return lab.resolve(as_config(["python", "train.py", *words])).task

    assert (
        task("--env", "A", "--lr", "1") == task("--env", "A", "--lr", "2") != task("--env", "B", "--lr", "1")
    )


def test_a_proposal_may_change_numbers_and_words_but_no_path_or_task(lab):
    lab.write("t.py", "")
    command = as_config(["python", "t.py", "--lr", "1", "--opt", "adam", "--out", "a/b", "--env", "A"])
    assert lab.resolve(command, override={"train.lr": 0.1, "train.opt": "sgd"}).ok
    for change in ({"train.lr": "fast"}, {"train.opt": "../x"}, {"train.out": "c"}, {"train.env": "B"}):
        assert not lab.resolve(command, override=change).ok, change


@pytest.mark.slow
def test_the_printed_config_runs_the_same(lab):
    typed = run_script(lab, SCRIPT, "--lr", "0.5", flags=["--objective", "score"])
    knobs = ["--knob", "train.lr=1e-5..1:log", "--knob", "train.batch_size=4,8"]
    lab.write("mine.toml", lab("configs", "--objective", "score", *knobs, *COMMAND, "--batch-size", 4).stdout)
    run = lab.json("run", "mine.toml")
    assert (run["score"], run["task"], run["code"]) == (0.5, typed.task, typed.provenance.code)
    assert run["config"]["knobs"] == {
        "train.lr": {"min": 1e-5, "max": 1, "log": True},
        "train.batch_size": {"choices": [4, 8]},
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--"], "no command follows --"),
        (["--", "no-such-program", "x"], "no-such-program is not a program"),
        (["--knob", "train.lr=1-2", *COMMAND], "KEY=LOW..HIGH"),
        (["--", "python", "nope.py"], "there is no nope.py"),
        (["--", "python train.py"], "leave its quotes off"),
        (["python", "train.py"], "A command goes after --"),
        (["--set", "train.cuda=false", *COMMAND], "--cuda takes no single value"),
        (["--engine", "td3", *COMMAND], "leave --engine out"),
    ],
)
def test_a_slip_is_refused_with_its_remedy(lab, arguments, message):
    lab.write("train.py", SCRIPT)
    assert message in lab("run", *arguments, code=2).stderr
    assert lab.runs() == []


@pytest.mark.slow
def test_the_autopilot_tunes_a_command_on_the_code_it_began_with(lab):
    # Each run spoils the original, as a user who goes on editing might.
    lab.write("train.py", SCRIPT + f"    open({str(lab.folder / 'train.py')!r}, 'w').write('exit(1)')\n")
    lab.settings(max_parallel=2)
    flags = ["--json", "--runs", 7, "--confirm", 2, "--seed", 1, "--knob", "train.lr=0.5..9"]
    lab("autopilot", *flags, *COMMAND)
    report = lab.json("campaign")
    assert (report["improved"], report["baseline"]["mean"]) == (True, 0.5)
    assert report["champion"]["mean"] == report["champion"]["override"]["train"]["lr"]
    assert len({(run.task, run.provenance.code) for run in lab.runs()}) == 1
    assert len({run.progress.metrics["lucky"] for run in lab.runs()}) > 2


@pytest.mark.parametrize(
    ("source", "default"),
    [
        ('p.add_argument("--clip-range", type=float, default=1e-3, help="a, b")', 1e-3),
        ('@click.option("--clip-range", default="auto")\ndef main(): pass', "auto"),
        ("import tyro\nclass Args:\n    clip_range: float = 0.2", 0.2),
        (
            '# add("--clip-range", default=7)\ndef f(\n clip_range: int = 8): add("--clip-range", default=9)',
            9,
        ),
        ('p.add_argument("-c", "--clip-range", default=1)', None),
        ('p.add_argument("--clip-range", default=1)\np.set_defaults(**saved)', None),
        ('a.add_argument("--clip-range", default=1)\nb.add_argument("--clip-range", default=2)', None),
        ("import tyro\nclass Args:\n    clip_range: float = 0.2\ntyro.cli(Args, default=saved)", None),
    ],
)
def test_a_default_is_taken_only_where_it_is_surely_what_the_script_would_use(lab, source, default):
    lab.write("t.py", source)
    assert Script(["python", "t.py"], lab.folder).default("clip_range") == default


@pytest.mark.slow
def test_seeds_that_would_not_reach_the_script_cannot_make_a_result_clear(lab):
    lab.write("train.py", SCRIPT)
    for lr in (0.1, 0.2):
        lab("run", "--tag", "t", "--headless", "--", sys.executable, "train.py", "--lr", lr)
    assert "lr 0.1 → 0.2 (since run " in lab("show", "latest").stdout
    assert "would repeat its result" in lab("compare", "tag:t", "--more-seeds", code=2).stderr
    lab.write("mine.toml", lab("configs", *COMMAND).stdout)
    assert "cannot be tested on fresh seeds" in lab("autopilot", "mine.toml", "--runs", 20, code=2).stderr
    assert len(lab.runs()) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("declared", "flags", "metric"),
    [
        ("default=1", ["--knob", "train.batch_size=2..99"], "batches"),
        ("default=None", ["--knob", "train.batch_size=2..99", "--set", "train.batch_size=1"], "batches"),
        ("default=1", [], "score"),
    ],
)
def test_a_campaign_searches_an_option_that_was_not_typed_or_else_the_rate(lab, declared, flags, metric):
    lab.write("train.py", SCRIPT.replace("default=1", declared))
    lab("autopilot", "--runs", 3, "--confirm", 0, "--seed", 1, *flags, *COMMAND)
    assert len({run.progress.metrics[metric] for run in lab.runs()}) == 3


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["train.py"], "write `-- python train.py`"),
        (["--set", "train.batchsize=2", *COMMAND], "did you mean train.batch_size?"),
        (["--knob", "lr=0..1", *COMMAND], "did you mean train.lr?"),
    ],
)
def test_a_slip_gets_its_remedy(lab, words, advice):
    lab.write("train.py", SCRIPT)
    assert advice in lab("check", *words, code=2).stderr


def test_a_flag_of_the_labs_after_the_script_is_pointed_out(lab):
    lab.write("train.py", SCRIPT)
    assert "--seeds goes to the script" in lab("check", *COMMAND, "--seeds", 3).stdout


def test_another_workspace_in_the_project_is_not_its_code(lab):
    for name in ("train.py", "old/lab.toml", "old/.lab/queue.json", "old/runs/a/work/train.py"):
        lab.write(name, SCRIPT)
    config = lab.resolve(as_config(COMMAND[1:]))
    files = CodeStore(lab.workspace).capture(config.engine.project(config.host)).files
    assert [name for name in files if not name.startswith("/")] == ["train.py"]
