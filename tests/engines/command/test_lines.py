"""What is read from the lines that scripts print, and how their steps are counted."""

import json
import math
import signal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from engines.command.failures import Failure
from engines.command.lines import LineReader
from engines.command.steps import Steps

seeded = settings(
    max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
BAR = " 40%|####      | 4/10 [00:01<00:02,  3.10it/s"
SB3_TABLE = """\
---------------------------------
| rollout/           |          |
|    ep_rew_mean     | -1.2e+03 |
| time/              |          |
|    fps             | 2006     |
|    iterations      | 2        |
|    time_elapsed    | 1        |
|    total_timesteps | 4096     |
| train/             |          |
|    n_updates       | 10       |
---------------------------------"""


def readings(text, objective=""):
    reader = LineReader(objective)
    return [*(reading for line in text.split("\n") for reading in reader.read(line)), *reader.flush()]


def metrics(text, objective=""):
    """Those of lines that are believed at first sight."""
    found = (each for each in readings(text, objective) if each.numbers and not each.layout.doubtful)
    return {name: value for each in found for name, value in each.values().items() if name != "step"}


def progress(text, **train):
    steps = Steps(train)
    for reading in readings(text):
        steps.update(reading, bool(reading.layout.metrics and reading.numbers))
    return steps.step, steps.total


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("step=10 reward=1.2", {"reward": 1.2}),
        ("global_step=24, episodic_return=[24.]", {"episodic_return": 24}),
        ("Epoch 3/10 | loss: 0.4 | acc: 91.5%", {"loss": 0.4, "acc": 91.5}),
        ("iter 10: train loss 0.4, val loss 0.5, time 31.2ms", {"train_loss": 0.4, "val_loss": 0.5}),
        ("step 1,000 reward: -1,234.5 lr=3e-4", {"reward": -1234.5, "lr": 3e-4}),
        ("[val] epoch 2 loss: 0.4", {"val_loss": 0.4}),
        (
            "Test set: Average loss: 0.2, Accuracy: 954/1000 (95%)",
            {"test_average_loss": 0.2, "test_accuracy": 0.954},
        ),
        ("Train Epoch: 1 [640/3200 (20%)]\tLoss: 1.25", {"loss": 1.25}),
        ("step=1 f1=0.5 top5=0.9 recall@10=0.7", {"f1": 0.5, "top5": 0.9, "recall@10": 0.7}),
        ("Eval num_timesteps=500, episode_reward=21.40 +/- 3.10", {"eval_episode_reward": 21.4}),
        ("\x1b[32mstep=1\x1b[0m reward=\x1b[1m2\x1b[0m", {"reward": 2}),
        ("{'step': 1, 'loss': np.float32(0.25), 'n': np.int64(3)}", {"loss": 0.25, "n": 3}),
        ("{'loss': tensor(0.5, grad_fn=<MeanBackward0>), 'a': {'b': array([2.])}}", {"loss": 0.5, "a.b": 2}),
        ("Epoch 3 | train/val acc: 0.93/0.83", {"train_acc": 0.93, "val_acc": 0.83}),
        (
            "epoch 1 accuracy (train) = 0.9, accuracy (val) = 0.8",
            {"accuracy_train": 0.9, "accuracy_val": 0.8},
        ),
        ("Test: [  78/78]  Time: 0.02 (0.03)  Acc@1:  56.250 ( 73.000)", {"test_acc@1": 73}),
        ("Epoch: [3][ 50/100]\tData 0.01 (0.02)\tLoss 2.5 (1.5)", {"loss": 1.5}),
        ("[3/5][50/1583]\tLoss_D: 0.3\tLoss_G: 5.5", {"loss_d": 0.3, "loss_g": 5.5}),
        ("step=3 reward=3.0 (0.5)", {"reward": 3}),
        ("step=3 reward=3.0+/-0.5", {"reward": 3}),
        ("step: 500k reward: 850.0", {"reward": 850}),
        ("[2]\ttrain-logloss:0.2\teval-logloss:0.3", {"train-logloss": 0.2, "eval-logloss": 0.3}),
        ("[30]\ttraining's auc: 0.93\tvalid_1's auc: 0.83", {"training_auc": 0.93, "valid_1_auc": 0.83}),
        ("episode 3 agent_0 reward: 30 agent_1 reward: -3", {"agent_0_reward": 30, "agent_1_reward": -3}),
        ("step 5 | avg return (last 10) 18.6 | loss 0.14", {"avg_return": 18.6, "loss": 0.14}),
        ("Episode 9, Average Reward (last 100 episodes): 82", {"avg_reward": 82}),
        ("ep 9 return(10) 82", {"avg_return": 82}),
        ("Episode 5 | reward: 50 | reward (last 100): 25", {"reward": 50, "avg_reward": 25}),
        ("Final evaluation: 167.1 +/- 32.2 over 10 episodes", {"final_evaluation_return": 167.1}),
        ("Eval: mean return 167.1 +/- 32.2 over 10 episodes", {"eval_mean_return": 167.1}),
        ("step 3 mean reward 9.5 +/- 2", {"mean_reward": 9.5}),
        ("Mean reward over 10 episodes: 9.5", {"mean_reward": 9.5}),
        ("Accuracy of the network on the 10000 test images: 54 %", {"test_accuracy": 54}),
        ("Epoch 3 accuracy: 0.8\n  class 1 accuracy: 0.4", {"accuracy": 0.8, "class_accuracy": 0.4}),
        ("Validation:\n  acc: 0.8\nTraining:\n  acc: 0.9", {"validation_acc": 0.8, "acc": 0.9}),
        ("Loaded best model (reward=5.25)", {"best_reward": 5.25}),
        ("OrderedDict([('step', 3), ('reward', 9.0)])", {"reward": 9}),
        ("{'loss': <tf.Tensor: shape=(), dtype=float32, numpy=0.5>}", {"loss": 0.5}),
        (f"Training:{BAR}, loss=0.125, reward=1", {"loss": 0.125}),
        ("step=3 loss=tensor(0.5, device='cuda:0')", {"loss": 0.5}),
        ('2026-01-02 03:04:05,678 INFO train.py:12 {"step": 1, "reward": 2}', {"reward": 2}),
        ('[2026-01-02 03:04:05][__main__][INFO] - {"step": 1, "reward": 2}', {"reward": 2}),
        (BAR + ']{"step": 1, "reward": 2}', {"reward": 2}),
        (BAR + "]step=1 reward=2", {"reward": 2}),
        ('{"step": 1, "reward": 2}' + BAR + "]", {"reward": 2}),
        ('{\n  "step": 1,\n  "eval": {\n    "reward": 2\n  }\n}', {"eval.reward": 2}),
        (f"Epoch 2:{BAR}, loss=0.31, lr=1e-5]", {"loss": 0.31, "lr": 1e-5}),
        (
            "3/8 \u2501\u2501\u2501\u2501 1s 5ms/step - accuracy: 0.5 - loss: 1.5",
            {"accuracy": 0.5, "loss": 1.5},
        ),
        (SB3_TABLE, {"rollout/ep_rew_mean": -1200, "time/fps": 2006, "train/n_updates": 10}),
        ("12:30:45 step=5 reward=1 time=3.2 elapsed=4s path=/a/1.5 seed=3 eta: 0:01:02", {"reward": 1}),
    ],
)
def test_what_scripts_print(line, expected):
    assert metrics(line) == expected


@pytest.mark.parametrize(
    "line",
    [
        "2026-01-02 03:04:05,678 INFO started",
        "Saved model to runs/exp_3/loss=0.4/model_100.zip",
        "Logging to ./logs/PPO_1",
        "Listening on http://127.0.0.1:6006/?step=3",
        "Python 3.11.2, torch 2.13.0+cpu",
        "Namespace(lr=0.001, target_reward=195, loss=2, epochs=10)",
        'config: {"lr": 0.1, "reward": 5}',
        "train.py:41: UserWarning: loss: 3 is deprecated",
        "100%|##########| 9.91M/9.91M [00:01<00:00, 8.2MB/s]",
        "reward: 1.5 -> 2.5",
        "rewards=[1.0, 2.0, 3.0]",
        "score=0,93",
        "reward (std of 10) 5",
        "Best reward (last 100): 90",
        "Episode 3 reward: 30.0/200.0",
    ],
)
def test_stray_numbers_are_no_metrics(line):
    assert metrics(line) == {}


def test_the_objective_is_read_under_any_name():
    assert metrics("wall_time=4.5") == {}
    assert metrics("wall_time=4.5", objective="wall_time") == {"wall_time": 4.5}


def test_a_huge_row_is_read():
    assert metrics(json.dumps({"step": 1, "values": [0.5] * 400_000, "score": 3}))["score"] == 3
    assert metrics(f"step=1 values={[0.5] * 400_000} score=3") == {"score": 3}


@pytest.mark.parametrize(
    ("text", "train", "expected"),
    [
        (SB3_TABLE, {"n_timesteps": 10_000}, (4096, 10_000)),
        (SB3_TABLE, {"n_steps": 8192}, (4096, None)),
        ("Epoch 3/10 | loss: 0.4", {}, (3, 10)),
        ("epoch=3 loss=0.4", {"epochs": 20}, (3, 20)),
        ("episode=7 steps=200 reward=1", {}, (7, None)),
        ("episode=7 global_step=900 reward=1", {}, (900, None)),
        (f"{BAR}, loss=1]", {}, (4, 10)),
        ("Epoch 1/3 batch 10/10 loss: 1\nEpoch 2/3 batch 4/10 loss: 1", {}, (14, 30)),
        ("step=5 loss=1\nLoading the checkpoint of step 5000", {}, (5, None)),
        ("step=5 loss=1\n[eval] episode 9/10 reward=1", {}, (5, None)),
        ("step=1.5M reward=3", {}, (1_500_000, None)),
        ("Epoch 1/3\n469/469 - 2s - loss: 0.3\nEpoch 2/3\n469/469 - 2s - loss: 0.2", {}, (938, 1407)),
        (
            "epoch 4 loss: 1\nRestoring the weights of the best epoch: 2.\nBest loss: 0.5 at epoch 2",
            {},
            (4, None),
        ),
        (f"{BAR}]\n{{'loss': 0.5, 'learning_rate': 1e-05, 'epoch': 0.4}}", {}, (4, 10)),
        ("loss=3\nloss=2", {}, (2, None)),
    ],
)
def test_steps_and_their_total(text, train, expected):
    assert progress(text, **train) == expected


TRACEBACK = 'Traceback (most recent call last):\n  File "t.py", line 3\n    loss=1 / 0\n'


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (f"{TRACEBACK}ValueError: bad lr\nwandb: Find logs at ./wandb\n", "ValueError: bad lr"),
        (f"{TRACEBACK}KeyError: 'a'\n\nDuring handling:\n\n{TRACEBACK}OSError: full", "OSError: full"),
        (f"{TRACEBACK}KeyError: 'a'\nException ignored in: <f>\n{TRACEBACK}TypeError: x", "KeyError: 'a'"),
        (f"{TRACEBACK}KeyError: 'a'\n{TRACEBACK}errors.ChildFailedError: \nroot cause", "KeyError: 'a'"),
        (f"{TRACEBACK}KeyError: 'a'\n\nSet the variable HYDRA_FULL_ERROR=1 for more.", "KeyError: 'a'"),
        (
            "usage: t.py\nt.py: error: unrecognized arguments: -x\nbye",
            "t.py: error: unrecognized arguments: -x",
        ),
        (
            f"  + Exception Group {TRACEBACK}  | ExceptionGroup: g\n    | ValueError: real\n    +------\nbye",
            "ValueError: real",
        ),
        (
            "\u256d Traceback (most recent call last)\n\u2502 loss = nan\n\u2570\nOSError: full\nbye",
            "OSError: full",
        ),
        ("starting\nno data found", "no data found"),
    ],
)
def test_a_failure_is_named_by_its_exception(output, reason):
    failure = Failure()
    for line in filter(None, output.split("\n")):
        if not failure.in_traceback(2, line, 0):
            failure.saw_text(2, line, 0)
    assert failure.reason() == reason


@pytest.mark.parametrize(("later", "reason"), [(0.01, "no such file"), (1, "bye")])
def test_of_last_lines_that_arrive_together_the_reason_is_that_of_standard_error(later, reason):
    failure = Failure(error_stream=2)
    failure.saw_text(2, "no such file", 5)
    failure.saw_text(1, "bye", 5 + later)
    assert failure.reason() == reason


PIECES = [
    *"{}[]()<>,:=.|/%#'\"\\ \t-+\0\x1b\u2502\u2501\u00b2\u0663\u0130",
    *["\n", "\n ", "1", "0", "1e999", "9" * 400, "0.5", "1,000", "nan", "-inf", "null", "3/10", "1/0"],
    *["step", "loss", "score", "epoch", "val ", "steps", '"step": ', "'loss': ", "np.float32(", "tensor("],
    *[BAR, " [00:01<00:02, ", "it/s", "| a/ | |", "|  b | ", "_lab_number_", "3/8 [==>.] "],
    *["k", " of ", "step=1M", " over 9 episodes: ", "Test: [1/2] ", "val:\n ", "a/b "],
    *["('a', ", "best", "\ud800"],
]  # fmt: skip
awkward = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=25).map("".join)
# An engine's test may have switched subnormal numbers off for the whole process.
numbers = st.floats(allow_subnormal=False, allow_nan=False) | st.integers(-(2**53), 2**53)
FORMS = [
    "step={step} reward={value}",
    "Epoch {step}/999999 | reward: {value}",
    "{{'step': {step}, 'reward': np.float64({value})}}",
    "INFO:root:step {step}, reward = {value}.",
    "| time/ | |\n|    total_timesteps | {step} |\n| reward | {value} |",
    "{step}it [00:01, 3.1it/s, reward={value}]",
]


@pytest.fixture
def processor_limit():
    """Backtracking that runs away fails the test. Processor time does not depend on the machine's load."""

    def stalled(*_):
        raise AssertionError("the reader stalled")

    before = signal.signal(signal.SIGVTALRM, stalled)
    yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 30)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)


@seeded
@given(awkward, awkward, st.integers(1, 20_000))
def test_no_output_crashes_or_stalls_the_readers(processor_limit, start, repeated, times):
    processor_limit()
    for text in (start, start + repeated[:30] * times):
        steps = Steps({})
        for reading in readings(text, "score"):
            values = reading.values() if reading.numbers else {}
            assert all(isinstance(value, float) for value in values.values())
            steps.update(reading, bool(values))
        assert isinstance(steps.step, int) and (steps.total is None or steps.total >= 0)


@seeded
@given(st.sampled_from(FORMS), st.integers(1, 999_999), numbers)
def test_any_number_comes_back_as_it_was_printed(form, step, value):
    text = form.format(step=step, value=value)
    assert (metrics(text), progress(text)[0]) == ({"reward": value}, step)


@seeded
@given(awkward, numbers.filter(math.isfinite))
def test_a_row_is_read_whatever_came_before(junk, value):
    last = readings(f"{junk}\n{json.dumps({'step': 1, 'score': value})}")[-1]
    assert last.values()["score"] == value
