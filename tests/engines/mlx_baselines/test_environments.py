"""The environment checker, the toy environments and the wrappers."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from engines.mlx_baselines.common import envs, results_plotter, vec_env
from engines.mlx_baselines.common.env_checker import check_env
from engines.mlx_baselines.common.env_util import make_vec_env
from engines.mlx_baselines.common.running_mean_std import RunningMeanStd

GOOD = np.zeros(1, np.float32)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", envs.__all__)
def test_the_toy_environments_pass_the_check_and_follow_their_seed(name):
    check_env(env := getattr(envs, name)())
    np.testing.assert_equal(env.reset(seed=1), getattr(envs, name)().reset(seed=1))


def test_the_maze_is_walked_along_its_border():
    env = envs.SimpleMultiObsEnv(random_start=False)
    env.reset()
    assert [env.step(action)[1] for action in (2, 1, 2, 2, 1, 1, 1)] == [-0.1] * 6 + [1]


@pytest.mark.parametrize(
    ("result", "said"),
    [
        ((GOOD, 0.0, False, {}), "step returned 4 values"),
        ((GOOD, None, False, False, {}), "the reward is a NoneType"),
        ((GOOD, 0.0, 1, False, {}), "terminated is a int"),
        ((GOOD, 0.0, False, False, None), "info from step"),
        (([0.0], 0.0, False, False, {}), "return a NumPy array"),
        ((np.zeros(1), 0.0, False, False, {}), "actual dtype: float64"),
        ((GOOD[None], 0.0, False, False, {}), r"actual shape: \(1, 1\)"),
        ((GOOD + np.nan, 0.0, False, False, {}), r"obs\[0\] <= 1.0, actual value: nan"),
    ],
)
def test_the_check_names_what_a_step_got_wrong(result, said):
    env = envs.IdentityEnvBox()
    env.step = lambda _: result
    with pytest.raises(AssertionError, match=said):
        check_env(env)


@pytest.mark.parametrize(
    ("space", "said"),
    [
        (spaces.Box(0, 255, (8, 8, 3), np.uint8), "too small an image"),
        (spaces.Tuple([spaces.Discrete(2)]), "Tuple, which is not supported"),
        (spaces.Dict(a=spaces.Dict(b=spaces.Discrete(2))), "Nested"),
    ],
)
def test_the_check_warns_of_observations_that_hinder_learning(space, said, noise_env):
    with pytest.warns(UserWarning, match=said):
        check_env(noise_env(space, spaces.Discrete(2)))


def test_the_check_refuses_unbounded_actions():
    with pytest.raises(AssertionError, match="no bounds"):
        check_env(envs.IdentityEnvBox(-np.inf), warn=False)


def test_images_are_transposed_and_extracted_to_the_last_observation():
    plain, wrapped = (make_vec_env(envs.SimpleMultiObsEnv, seed=0) for _ in range(2))
    wrapped = vec_env.VecExtractDictObs(vec_env.VecTransposeImage(wrapped), "img")
    assert wrapped.observation_space.shape == (1, 64, 64)
    assert (wrapped.reset()[0, 0] == plain.reset()["img"][0, ..., 0]).all()
    while not (step := wrapped.step(np.zeros(1, int)))[2]:
        pass
    assert step[3][0]["terminal_observation"] in wrapped.observation_space


def test_a_nan_is_traced_to_its_source():
    def make():
        return gymnasium.wrappers.TransformReward(envs.IdentityEnvBox(), lambda _: np.inf)

    env = vec_env.VecCheckNan(make_vec_env(make), raise_exception=True)
    env.reset()
    with pytest.raises(ValueError, match="nan in actions; look at the model"):
        env.step(GOOD[None] + np.nan)
    with pytest.raises(ValueError, match="inf in rewards; look at the environment's step"):
        env.step(GOOD[None])


def test_videos_are_named_by_their_steps(tmp_path):
    pytest.importorskip("moviepy")
    env = vec_env.VecVideoRecorder(make_vec_env("CartPole-v1"), tmp_path, lambda step: step % 4 == 0, 2, "v")
    env.reset()
    for _ in range(5):
        env.step(np.zeros(1, int))
    env.close()
    assert {path.name for path in tmp_path.glob("*.mp4")} == {
        "v-step-0-to-step-2.mp4",
        "v-step-4-to-step-6.mp4",
    }


@pytest.mark.slow
def test_a_curve_shows_the_moving_mean():
    from matplotlib import pyplot

    results_plotter.plot_curves([(np.arange(101), np.arange(101))], "episodes", "rising")
    assert pyplot.gca().lines[0].get_xydata().tolist() == [[99, 49.5], [100, 50.5]]
    pyplot.close()


def test_statistics_combine():
    numbers, first, second = np.arange(10.0), RunningMeanStd(0), RunningMeanStd(0)
    first.update(numbers[:3])
    second.update(numbers[3:])
    first.combine(second)
    assert (first.mean, first.var, first.count) == pytest.approx((4.5, 8.25, 10))
