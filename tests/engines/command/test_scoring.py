"""A script's score: guessed only from well-known names, and never silently stale."""

import pytest
from support import metric_rows, run_script

from engines.command.guessing import guess
from engines.command.lines import Form


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ("rollout/ep_rew_mean rollout/ep_len_mean train/loss", "rollout/ep_rew_mean"),
        ("rollout/ep_rew_mean eval/mean_reward", "eval/mean_reward"),
        ("charts/episodic_return losses/value_loss charts/SPS", "charts/episodic_return"),
        ("loss acc val_loss val_acc", "val_acc"),
        ("acc val_loss", "val_loss"),
        ("Loss/train Accuracy/train Accuracy/test", "Accuracy/test"),
        ("best_reward reward", "reward"),
        ("validation_0-logloss validation_1-logloss", "validation_1-logloss"),
        ("loss policy_loss entropy", None),
        ("agent0/reward agent1/reward", None),
        ("fitness reward_scale max_return", None),
    ],
)
def test_the_objective_is_guessed_only_from_well_known_names(seen, expected):
    assert guess(dict.fromkeys(seen.split(), Form.TEXT)) == expected


def test_a_loss_is_not_guessed_beside_a_return_that_could_not_be_read():
    assert guess({"loss": Form.TEXT}) == "loss"
    assert guess({"loss": Form.TEXT}, ["avg_return"]) is None
    assert guess({"val_loss": Form.TEXT, "epsilon": Form.TEXT}) == "val_loss"


def printing(lab, *lines, flags=(), code=0):
    return run_script(lab, "".join(f"print({line!r})\n" for line in lines), flags=flags, code=code)


def alerts(run):
    return [alert.name for alert in run.progress.alerts]


@pytest.mark.slow
def test_a_guess_is_said_and_a_loss_is_minimised(lab):
    run = printing(lab, "Epoch 1/2 | loss: 0.5", "Epoch 2/2 | loss: 0.25")
    assert (run.score, run.progress.steps, run.request.total_steps) == (0.25, 2, 2)
    assert (run.config()["objective"], run.config()["goal"]) == ("loss", "min")
    assert "objective guessed" in lab("ls").stdout
    worse = printing(lab, "Epoch 2/2 | loss: 0.75", flags=["--objective", "loss"])
    assert worse.task == run.task
    assert lab.json("show", "best")["run_id"] == run.id


@pytest.mark.slow
def test_a_run_without_a_known_name_lists_its_metrics_and_is_scored_later(lab):
    run = printing(lab, "step=1 fitness=1 size=4", "step=2 fitness=3 size=5", "Crowding: 8")
    assert run.score is None
    assert f"fitness, size; `lab eval {run.id} --objective NAME`" in run.reason
    assert "it reported fitness" in lab("eval", run.id, "--objective", "fitnes", code=2).stderr
    assert lab.json("eval", run.id, "--objective", "crowding")["score"] == 8
    assert lab.json("eval", run.id, "--objective", "fitness", "--set", "objective_window=2")["score"] == 2
    best = lab.json("show", "best")
    assert (best["score"], best["reason"], len(lab.runs())) == (2, None, 1)
    assert lab.json("rerun", run.id)["score"] == 2


@pytest.mark.parametrize(
    "later",
    [
        *['{"step": 2, "score": null}', '{"step": 2, "score": {"mean": 1}}', '{"step": 2, "sco'],
        *["step=2 score=0,93", "step=2 score=0.9", "step=2 score="],
    ],
)
@pytest.mark.slow
def test_an_objective_that_comes_later_in_another_form_raises_an_alert(lab, later):
    run = printing(lab, '{"step": 1, "score": 0.1}', later, flags=["--objective", "score"])
    assert (run.score, alerts(run)) == (0.1, ["stale score"])
    assert "may be stale" in lab("ls").stdout


def test_prose_that_names_the_objective_raises_no_alert(lab):
    run = printing(
        lab,
        "epoch=4 val_loss=0.6",
        "Epoch 4: val_loss did not improve from 0.5",
        "Plotting val_loss over 4 epochs",
    )
    assert (run.score, alerts(run)) == (0.6, [])


def test_a_bar_that_is_cut_off_gives_no_silent_score(lab):
    source = """
        import tqdm
        for step in (bar := tqdm.tqdm(range(3), ncols=54, mininterval=0)):
            bar.set_postfix_str(f"reward={[5, 6, 123456789012345678901234567890][step]}")
    """
    run = run_script(lab, source)
    assert (run.score, alerts(run), run.progress.steps) == (6, ["stale score"], 3)


@pytest.mark.slow
def test_rows_of_several_splits_are_not_mixed_in_silence(lab):
    rows = '{"step": 1, "split": "val", "acc": 0.5}', '{"step": 1, "split": "train", "acc": 0.75}'
    run = printing(lab, *rows)
    assert (run.score, alerts(run)) == (0.5, [])
    assert "--objective val_acc" in lab("eval", run.id, "--objective", "acc").stderr


def test_a_config_of_json_rows_keeps_its_score_whatever_else_is_printed(lab):
    source = """
        print("step=0 score=99")
        print('{"step": 1, "score": null}')
        print('{"step": 2, "score": 0.12345}')
        print("score: 0.123")
    """
    run = lab.train(lab.script(source))
    assert (run.score, alerts(run)) == (0.12345, [])
    assert [row["score"] for row in metric_rows(run) if "score" in row] == [0.12345]


def test_rows_that_share_a_line_with_a_real_bar_are_read(lab):
    source = """
        import json, sys, tqdm
        bar = tqdm.tqdm(range(1, 6), file=sys.stdout, mininterval=0)
        for step in bar:
            bar.set_postfix(loss=1 / step)
            print(json.dumps({"step": step, "score": step}))
    """
    run = run_script(lab, source)
    assert [row["score"] for row in metric_rows(run) if "score" in row] == [1, 2, 3, 4, 5]
    assert (run.score, run.progress.metrics["loss"], alerts(run)) == (5, 0.2, [])


def test_an_infinite_metric_raises_an_alert_and_kills_nothing(lab):
    run = printing(lab, '{"step": 1, "best_loss": Infinity}', "step=2 loss=inf", "step=3 reward=4")
    assert (run.state, run.score, alerts(run)) == ("finished", 4, ["NaN"])


@pytest.mark.slow
def test_ending_on_nan_can_be_turned_off(lab):
    lines = "step=0 loss=2", "step=1 loss=nan", "step=2 loss=1 reward=4"
    assert printing(lab, *lines[1:]).score == 4  # before any finite value, it is a placeholder
    assert "NaN loss" in printing(lab, lines[1], "step=2 loss=nan reward=4", code=1).reason
    assert "--set stop_on_nan=false" in printing(lab, *lines, code=1).reason
    run = printing(lab, *lines, flags=["--set", "stop_on_nan=false"])
    assert (run.score, alerts(run)) == (4, ["NaN"])


def test_an_objective_that_ends_as_nan_gives_no_score(lab):
    assert printing(lab, "step=1 reward=4", "step=2 reward=nan").score is None


def test_the_reason_is_the_exception_and_its_traceback_holds_no_metric(lab):
    source = """
        import atexit
        atexit.register(print, "closing the logger")
        dict(step=3, loss=1)["reward"]
    """
    run = lab.train(lab.script(source))
    assert run.reason.endswith("KeyError: 'reward'")
    assert metric_rows(run) == []
