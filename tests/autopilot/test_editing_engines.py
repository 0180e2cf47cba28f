"""A built-in engine trains on a patched environment, and is scored by the baseline's."""

import pytest
from support import metric_rows

from autopilot import editing
from autopilot.briefing import brief
from autopilot.campaign import Plan
from autopilot.fingerprint import fingerprint
from lab.config.resolve import resolve
from lab.errors import LabError
from lab.scheduling.submit import capture_code, prepare_submission, submit
from lab.snapshots.store import CodeStore
from lab.store.catalog import Catalog

pytestmark = pytest.mark.needs("numba", "pufferlib", "torch")

# Every episode returns 5, whatever the policy does.
ENVIRONMENT = """
    import gymnasium, numpy as np
    from parts import reward

    class Walk(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(-1, 1, (reward.SIZE,))
        action_space = gymnasium.spaces.Box(-1, 1, (1,))

        def reset(self, *, seed=None, options=None):
            self.steps = 0
            return np.zeros(reward.SIZE, np.float32), {}

        def step(self, action):
            self.steps += 1
            return np.zeros(reward.SIZE, np.float32), reward.EACH, False, self.steps == 5, {}
"""
SETS = {
    "cartpole": {"train.total_timesteps": 2048, "train.update_epochs": 1, "vec.num_workers": 1},
    "td3_pendulum": {"train.total_timesteps": 200, "train.warmup_steps": 150, "vec.num_workers": 2},
    "mlx_ppo_cartpole": {
        "train.total_timesteps": 64,
        "train.n_steps": 32,
        "vec.num_envs": 2,
        "train.batch_size": 32,
    },
}


def resolved(lab, baseline="cartpole", env_name="walk.py:Walk"):
    # By its absolute path, the project itself is ahead of any snapshot.
    ahead = f"\n    import sys; sys.path.insert(0, {str(lab.folder / 'project')!r})" * (
        baseline == "cartpole"
    )
    lab.write("project/walk.py", ahead + ENVIRONMENT)
    lab.write("project/parts/__init__.py", "")
    lab.write("project/parts/reward.py", "SIZE, EACH = 2, 1.0\n")
    own = {
        "env_name": env_name,
        "module_folder": str(lab.folder / "project"),
        "editable": '["parts/reward.py"]',
    }
    return lab.resolve(baseline, SETS[baseline] | own | {"eval.episodes": 2, "eval.final_episodes": 2})


def patched(lab, config, text):
    submission = prepare_submission(Catalog(lab.workspace), config)
    (code,) = capture_code(lab.workspace, [submission])
    submission.code = CodeStore(lab.workspace).patched(code, {"parts/reward.py": text.encode()})
    return submission


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baseline", "env_name"),
    [
        ("cartpole", "walk.py:Walk"),
        ("td3_pendulum", "walk:Walk"),
        pytest.param("mlx_ppo_cartpole", "walk.py:Walk", marks=pytest.mark.needs("mlx")),
    ],
)
def test_no_evaluation_sees_the_edit_or_the_users_later_changes(lab, baseline, env_name, monkeypatch):
    if ".py" not in env_name:
        monkeypatch.setenv("PYTHONPATH", str(lab.folder / "project"))
    config = resolved(lab, baseline, env_name)
    edit = "SIZE, EACH = 2, 100.0\nprint('edit loaded')\n"
    submission, before = patched(lab, config, edit), fingerprint(lab.workspace, config)
    lab.write("project/parts/reward.py", "SIZE, EACH = 2, 7.0\n")
    assert fingerprint(lab.workspace, config) == before != {}
    run = lab.ended(submit(lab.workspace, submission).id)
    assert (run.state, run.score, run.task) == ("finished", 5, config.task), run.log.read_text()
    rows = metric_rows(run)
    assert {row["eval/mean_reward"] for row in rows if "eval/mean_reward" in row} == {5}
    assert {row[name] for row in rows for name in ("mean_reward", "stats/mean_reward") if name in row} == {
        500
    }
    training, _, scoring = run.log.read_text().partition("on separate seeds")
    assert "edit loaded" in training and "edit loaded" not in scoring
    if baseline == "cartpole":
        assert lab.json("eval", run.id)["metrics"]["mean_reward"] == 5


@pytest.mark.slow
def test_an_edit_that_changes_the_observations_fails_its_run(lab):
    run = lab.ended(submit(lab.workspace, patched(lab, resolved(lab), "SIZE, EACH = 3, 1.0\n")).id)
    assert (run.state, run.score) == ("failed", None)
    assert "the edit changes the observations" in run.reason and "(2,)" in run.reason


def test_a_shipped_baseline_finds_editable_files_in_the_working_folder(lab, monkeypatch):
    lab.write("reward.py", "")
    config = lab.resolve("cartpole", {"wrappers": '["reward:R"]', "editable": '["reward.py"]'}, any_host=True)
    monkeypatch.chdir(lab.folder.parent)
    assert resolve(lab.workspace, config.recipe, any_host=True).values["module_folder"] == str(lab.folder)


def test_an_agent_that_edits_is_not_timed_to_a_target(lab):
    lab.write("reward.py", "")
    config = lab.resolve("cartpole", {"wrappers": '["reward:R"]', "editable": '["reward.py"]'}, any_host=True)
    with pytest.raises(LabError, match="leave out --target"):
        editing.check_baseline(config, Plan("agent"), target=1.0)


def test_an_agent_is_told_that_rewards_are_clipped(lab):
    assert "clips each step's reward" in brief(
        lab.workspace, lab.resolve("cartpole", any_host=True), None, ""
    )


def test_an_environment_without_code_of_the_users_has_nothing_editable(lab):
    with pytest.raises(LabError, match="no code of yours"):
        lab.resolve("cartpole", {"editable": '["reward.py"]'}, any_host=True).require_ok()
