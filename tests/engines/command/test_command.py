import json
import signal
import sys

import pytest
from support import metric_rows

from engines.command.template import fill


def test_values_stay_single_arguments():
    arguments = ["--name={a.b}", "{flag}", '{"x": {"y": 1}}', "${HOME}", "{{a.b}}"]
    filled = fill(arguments, {"a.b": "two words; rm {flag}", "flag": True})
    assert filled == ["--name=two words; rm {flag}", "true", '{"x": {"y": 1}}', "${HOME}", "{a.b}"]


def test_check_catches_what_would_fail_or_be_ignored(lab):
    config = lab.resolve(lab.script(), {"command": ["no-such-program", "{train.lrr}"], "train.lr": "0.5"})
    messages = " ".join(problem.message for problem in config.problems)
    assert "did you mean {train.lr}?" in messages
    assert "no-such-program is not a program" in messages
    assert "the command has no {train.lr}" in messages


def test_rows_are_json_objects_and_the_score_is_a_window(lab):
    source = r"""
        import sys
        sys.stdout.buffer.write(b"\xff\xfe junk {not json}\n[1]\n")
        for score in (100, 1, 2):
            print('{"score": %d, "text": "no", "inner": {"x": 1}}' % score)
        print('progress\r{"score": 6}', end="")
    """
    run = lab.train(lab.script(source, top="objective_window = 3"))
    assert run.score == 3
    assert [row["step"] for row in metric_rows(run)] == [1, 2, 3, 4]
    assert set(run.progress.metrics) - {"sps"} == {"score", "inner.x"}


def test_eval_command_decides_the_score(lab):
    scorer = lab.write(
        "score.py",
        """
        import json, sys
        for episode in range(int(sys.argv[2])):
            print(json.dumps({"score": int(open(sys.argv[1]).read()) + episode, "seed": int(sys.argv[3])}))
        """,
    )
    command = json.dumps([sys.executable, str(scorer), "{checkpoint}", "{episodes}", "{seed}"])
    run = lab.train(lab.script(top=f"eval_command = {command}"))
    assert (run.score, run.eval["episodes"], run.eval["source"]) == (7.5, 10, "evaluation")
    again = lab.json("eval", "best", "--episodes", "3", "--seed", "5", "--verbose")
    assert again["metrics"] == {"score": 4, "seed": 5}
    assert [episode["score"] for episode in again["by_episode"]] == [3, 4, 5]
    assert lab.run(run.id).score == 7.5


def test_only_an_eval_commands_booleans_get_the_interval_of_a_rate(lab):
    scorer = "import json\nfor n in range(10): print(json.dumps(dict(score=int(n > 0), goal=n > 0)))"
    command = json.dumps([sys.executable, str(lab.write("score.py", scorer))])
    intervals = lab.train(lab.script(top=f"eval_command = {command}")).eval["intervals"]
    assert intervals["goal"] == pytest.approx([0.5958, 0.9821], abs=1e-4)
    assert intervals["score"] == pytest.approx([0.6738, 1.1262], abs=1e-4)


def test_a_script_without_eval_command_cannot_be_evaluated(lab):
    assert "eval_command" in lab("eval", lab.train(lab.script()).id, code=2).stderr


def test_a_progress_bar_on_standard_error_spoils_no_row(lab):
    source = r"""
        import sys
        for step in range(1, 6):
            sys.stderr.write("\r%d/5|###|" % step)
            print('{"step": %d, "score": %d}' % (step, step))
    """
    assert [row["score"] for row in metric_rows(lab.train(lab.script(source)))] == [1, 2, 3, 4, 5]


def test_a_knob_changes_training_but_never_the_evaluation(lab):
    reader = "import json, sys; json.load(open(sys.argv[2])); print(json.dumps(dict(score=int(sys.argv[1]))))"
    command = json.dumps([sys.executable, "-c", reader, "{env.ease}", "{run_dir}/config.json"])
    config = lab.workspace.configs / f"{lab.script(top=f'eval_command = {command}')}.toml"
    config.write_text(config.read_text() + '"env.ease" = { min = 0, max = 9 }\n[env]\nease = 1\n')
    assert lab.json("run", "toy", "--override", lab.write("easy.json", '{"env.ease": 9}'))["score"] == 1
    assert lab.json("eval", "latest", "--set", "env.ease=4")["metrics"] == {"score": 4}


def test_a_resume_that_saves_nothing_still_has_its_parents_checkpoint(lab):
    scorer = lab.write("score.py", "exit(1)")
    failed = lab.train(lab.script(top=f"eval_command = {json.dumps([sys.executable, str(scorer)])}"))
    assert failed.reason.startswith("evaluation failed")
    scorer.write_text("print('{\"score\": 2}')")
    (lab.workspace.configs / "toy.py").write_text(
        "import os; print('nothing left after', os.environ['LAB_RESUME_FROM'])"
    )
    assert lab.json("resume", "latest")["score"] == 2


@pytest.mark.skipif(not hasattr(signal, "SIGRTMIN"), reason="macOS has no real-time signals")
def test_a_signal_without_a_name_is_reported_by_number(lab):
    number = signal.SIGRTMIN + 1
    config = lab.script(f"import os; os.kill(os.getpid(), {number})")
    assert lab.json("run", config, code=1)["reason"] == f"the script was killed by signal {number}"
