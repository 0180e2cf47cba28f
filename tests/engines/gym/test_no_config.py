"""An environment wherever a config is taken: what the lab checks, chooses and says."""

import shutil
import sys
import tomllib

import psutil
import pytest
from PIL import Image
from support import FIXTURES, flags, metric_rows

import lab as library
from lab.config.recipes import load_recipe
from lab.config.resolve import resolve
from lab.errors import LabError

pytestmark = pytest.mark.needs("pufferlib")


def chosen(lab, text, sets=()):
    return resolve(lab.workspace, load_recipe(lab.workspace, text, dict(sets)))


def said(config, level):
    return "\n".join(f"{each.key}: {each.message}" for each in config.problems if each.level == level)


@pytest.mark.parametrize(
    ("text", "sets", "expected"),
    [
        ("CartPole-v1", {}, {"engine": "puffer", "vec.normalize_obs": True, "vec.num_workers": 1}),
        ("Pendulum-v1", {"env.g": "9"}, {"engine": "td3", "env.g": 9, "eval.final_episodes": 100}),
        ("CliffWalking-v1", {"engine": "dreamer"}, {"env.action_repeat": 1, "eval.max_steps": 10_000}),
        ("toys.py:Treadmill", {"env.limit": "40"}, {"engine": "td3", "train.gamma": 0.95}),
        ("toys.py:Straying", {}, {"eval.max_steps": 10_000}),
        ("MountainCarContinuous-v0", {}, {"train.n_step": 5, "train.warmup_hold": 64}),
        ("./toys.py:Mill-v0", {}, {"env_name": "toys.py:Mill-v0", "train.gamma": 0.96}),
        ("toys.py:Aim", {"env.pause": "0.006", "env.length": "2"}, {"train.steps_per_update": 1}),
    ],
)
def test_the_choice_follows_what_the_environment_is_like(lab, toys, text, sets, expected):
    config = chosen(lab, text, sets)
    assert not config.problems
    assert {name: config.values[name] for name in expected} == expected


def test_a_file_or_baseline_of_that_name_wins_and_a_slip_is_named(lab, toys):
    lab.write(lab.workspace.configs / "CartPole-v1.toml", 'engine = "td3"\nenv_name = "Pendulum-v1"')
    assert load_recipe(lab.workspace, "CartPole-v1").baseline.values["engine"] == "td3"
    for text, message in [
        ("drone_quik", "did you mean drone_quick"),
        ("CartPol-v1", "Did you mean: `CartPole`"),
        ("absent.py:Maze", "there is no file .*absent.py"),
        ("absent:Maze", "there is no module absent; if it is yours, run from the folder"),
        ("toys.py:Maze", "toys.py defines no Maze"),
        ("toys.py:OldReset", "to return `observation, info`"),
        ("toys.py:OldStep", "terminated, truncated, info`"),
    ]:
        with pytest.raises(LabError, match=message):
            load_recipe(lab.workspace, text)


@pytest.mark.parametrize(
    ("module", "name", "extra"), [("Box2D", "LunarLander-v3", "box2d"), ("mujoco", "Hopper-v5", "mujoco")]
)
def test_a_missing_package_comes_with_the_line_that_installs_it(lab, monkeypatch, module, name, extra):
    absent = lab.write(f"absent/{module}.py", f"raise ModuleNotFoundError('gone', name={module!r})")
    monkeypatch.setenv("PYTHONPATH", str(absent.parent))
    assert f"{sys.executable} -m pip install 'gymnasium[{extra}]'" in lab("run", name, code=2).stderr


@pytest.mark.parametrize(
    ("baseline", "kind", "level", "message"),
    [
        ("td3_pendulum", "infinite", "error", "has unbounded actions"),
        ("td3_pendulum", "enormous", "error", "1e+06 or more counts as none"),
        ("dreamer_pendulum", "several", "error", "has multi-discrete actions (MultiDiscrete"),
        ("td3_pendulum", "dictionary", "error", "its actions are a Dict"),
        pytest.param("mlx_ppo_cartpole", "switch", "error", "whole numbers", marks=pytest.mark.needs("mlx")),
    ],
)
def test_odd_actions_are_refused_by_name(lab, toys, baseline, kind, level, message):
    assert message in said(lab.resolve(baseline, {"env_name": "toys:acting", "env.kind": kind}), level)


def test_replay_that_cannot_fit_is_refused_with_a_size_that_does(lab, toys, monkeypatch):
    memory = psutil.virtual_memory()._replace(total=16 * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    sets = {"env_name": "toys:Lamp", "env.side": 36, "env.continuous": True}
    config = lab.resolve("td3_pendulum", sets)
    assert "need 31.1 GB" in said(config, "error") and "td3 flattens images" in said(config, "warning")
    assert config.problems[0].nearest == 250_000
    assert lab.resolve("td3_pendulum", sets | {"train.buffer_size": 250_000}).ok
    assert not lab.resolve("dreamer_pendulum", sets | {"train.buffer_size": 10**6}).problems


@pytest.mark.parametrize(
    ("wrapper", "warned"),
    [
        ("gymnasium.wrappers.NormalizeObservation", "NormalizeObservation"),
        ("toys:Centred", "Centred"),
        ("toys:Doubled", None),
    ],
)
def test_a_wrapper_with_statistics_is_warned_of(lab, toys, wrapper, warned):
    config = lab.resolve("td3_pendulum", {"wrappers": [wrapper, "toys:Doubled(3)"]})
    assert [problem.message.split()[0] for problem in config.problems] == ([warned] if warned else [])
    assert config.task != lab.resolve("td3_pendulum").task


def test_the_printed_config_is_the_one_that_would_run(lab):
    (lab.folder / "my envs").mkdir()
    shutil.copy(FIXTURES / "toys.py", lab.folder / "my envs/random.py")
    text = lab("configs", "my envs/random.py:Aim", "--set", "env.pay=2.5").stdout
    assert "# engine td3: " in text and tomllib.loads(text)["env"]["pay"] == 2.5
    kept = lab.resolve(lab.write("kept.toml", text))
    assert kept.ok and kept.values == chosen(lab, "my envs/random.py:Aim", {"env.pay": "2.5"}).values


def test_for_is_refused_where_it_cannot_hold(lab):
    assert "cannot size a run of the command engine" in lab("run", lab.script(), "--for", "1m", code=2).stderr
    both = lab("run", "td3_pendulum", "--for", "1m", "--set", "train.total_timesteps=50000", code=2)
    assert "both give the run's length" in both.stderr


@pytest.mark.slow
def test_an_environment_is_learnt_for_a_time_and_handed_back(lab):
    (lab.folder / "envs").mkdir()
    shutil.copy(FIXTURES / "toys.py", lab.folder / "envs")
    done = lab("run", "envs/toys.py:Aim", "--for", "1s", *flags({"env.discrete": True, "env.length": 4}))
    assert "engine puffer: PPO takes discrete actions" in done.stdout
    run = lab.json("show", "latest")
    assert (
        run["steps"]
        == lab.run(run["run_id"]).request.total_steps
        == run["config"]["train"]["total_timesteps"]
        < 100_000
    )
    assert run["score"] > 0.9
    assert library.load_policy("best").predict([[1.0], [-1.0]])[0].tolist() == [1, 0]

    lab("watch", "best", "--gif", "play.gif", "--episodes", 1)
    with Image.open(lab.folder / "play.gif") as gif:
        assert gif.n_frames == 5 and gif.convert("RGB").getpixel((100, 100)) == pytest.approx(
            (250, 100, 0), abs=8
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "sets"),
    [
        ("Pendulum-v1", {"eval.final_episodes": 10}),
        ("drone_quick", {"env.num_envs": 4, "eval.final_episodes": 8}),
        pytest.param("mlx_ppo_cartpole", {"eval.final_episodes": 4}, marks=pytest.mark.needs("mlx")),
    ],
)
def test_a_run_that_was_given_a_time_repeats_to_the_digit(lab, config, sets):
    timed = lab.run(lab.json("run", config, "--for", "15s", *flags(sets))["run_id"])
    repeated = lab.train(timed.dir / "config.json")
    assert (repeated.progress.steps, repeated.eval) == (timed.progress.steps, timed.eval)
    assert "finished, so nothing is left" in lab("resume", timed.id, code=2).stderr


@pytest.mark.slow
def test_a_run_that_stops_before_it_is_sized_resumes_for_the_time_left(lab):
    run_id = lab.json("run", "Pendulum-v1", "--for", "10h", "--detach")["run_id"]
    assert lab.training(run_id).request.total_steps is None
    lab("stop", run_id)
    resumed = lab.run(lab.json("resume", run_id, "--detach")["run_id"])
    assert resumed.request.seconds == pytest.approx(36_000 - metric_rows(lab.run(run_id))[-1]["time"])


@pytest.mark.slow
@pytest.mark.needs("onnxruntime")
def test_modules_are_found_beside_a_config_and_cut_off_episodes_are_reported(lab):
    config = """
        engine = "td3"
        env_name = "toys:Treadmill"
        wrappers = ["toys:Doubled"]
        train = { total_timesteps = 300, warmup_steps = 290 }
        env = { action_repeat = 2 }
        eval = { max_steps = 10, final_episodes = 3 }
    """
    shutil.copy(FIXTURES / "toys.py", lab.write("project/mill.toml", config).parent)
    assert "mean_reward 20 [no spread] (3 episodes cut off)" in lab("run", "project/mill.toml").stdout
    assert lab.json("eval", "best")["cut_off"] == 3
    assert "was cut off at 10 steps" in lab("run", "project/mill.toml", "--set", "eval.max_steps=4").stderr
    assert "does not render rgb_array" in lab("watch", "best", "--gif", "play.gif", code=2).stderr
    assert "hold each action for 2 steps" in lab("export", "best", "--onnx", "mill.onnx").stdout
    assert (lab.folder / "mill.onnx").stat().st_size > 256 * 256 * 4
