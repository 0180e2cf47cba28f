import importlib.util
import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import FIXTURES

from engines.envs.hockey import BasicOpponent, HockeyEnv, Mode
from engines.envs.hockey.games import FastGames, make_games
from engines.hockey.spec import has_official

needs_official = pytest.mark.skipif(not has_official(), reason="the hockey package is not installed")
IDLE = np.zeros(8)


@pytest.fixture(scope="module")
def fidelity():
    spec = importlib.util.spec_from_file_location(
        "fidelity", Path(__file__).parents[3] / "benchmarks/hockey_fidelity.py"
    )
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def staged(puck, one=(-3, 0, 0), two=(3, 2, 0), timers=(0, 0), **options):
    env = HockeyEnv(**options)
    env.set_state([*one, 0, 0, 0, *two, 0, 0, 0, *puck, *timers])
    return env


def test_recorded_steps_and_bot_actions_are_reproduced(fidelity):
    recordings = [dict(np.load(path)) for path in (FIXTURES / "hockey").glob("*.npz")]
    agreement = fidelity.step_agreement(recordings)
    assert set(agreement) == set(fidelity.KINDS)
    assert min(share for share, _ in agreement.values()) > 0.995
    assert fidelity.bot_errors(recordings).max() < 1e-5


def test_the_bots_fare_as_in_the_official_game(fidelity):
    assert fidelity.outcomes("strong", "weak", 3000) == pytest.approx(
        fidelity.OUTCOMES["strong", "weak"], abs=4
    )


def test_a_free_racket_follows_force_and_damping():
    seen = staged((0, 0, 0, 0)).step([1, -0.5, 1, 0, 0, 0, 0, 0])[0]
    assert seen[3:6] == pytest.approx([120 / 58 * 0.9, -60 / 58 * 0.9, 8 / 3.709495 * 0.96], rel=1e-5)


def test_the_puck_bounces_off_a_wall_within_the_step():
    seen = staged((0, 3.0, 0, 20)).step(IDLE)[0]
    assert seen[15] == pytest.approx(-20 * 0.999 * 0.95, rel=1e-4)
    assert 2.8 < seen[13] < 3.0


def test_a_caught_puck_is_held_for_fourteen_steps_and_then_shot():
    env = staged((-2.5, 0, -5, 0), one=(-3, 0, 0.2))
    steps = [env.step(IDLE) for _ in range(17)]
    assert [int(seen[16]) for seen, *_ in steps] == [0, 0, *range(15, 1, -1), 0]
    assert sum(info["reward_touch_puck"] for *_, info in steps) == 1
    assert math.hypot(*steps[-1][0][14:16]) > 45


def test_without_keep_mode_the_puck_rebounds():
    env = staged((-2.5, 0, -5, 0), keep_mode=False)
    seen = [env.step(np.zeros(6))[0] for _ in range(5)][-1]
    assert seen.shape == env.observation_space.shape == (16,)
    assert seen[14] > 4


@pytest.mark.parametrize("direction", [1, -1])
def test_a_goal_pays_once(direction):
    env = staged((3.7 * direction, 1.0 * direction, 10 * direction, 0), two=(3, -2, 0))
    env.step(IDLE)
    _, reward, over, _, info = env.step(IDLE)
    assert (over, info["winner"], reward) == (True, direction, pytest.approx(10 * direction, abs=0.1))
    assert env.get_reward_agent_two(env.get_info_agent_two()) == pytest.approx(-10 * direction, abs=0.2)
    assert env.step(IDLE)[1] == 0


@pytest.mark.parametrize(("mode", "steps"), [(Mode.NORMAL, 251), ("TRAIN_SHOOTING", 81)])
def test_a_quiet_game_is_drawn_on_time(mode, steps):
    env = gymnasium.make("lab/Hockey-v0", mode=mode)
    env.reset(seed=0)
    env.unwrapped.opponent.act = lambda _: np.zeros(4)
    ends = [env.step(np.zeros(4, np.float32))[2:4] for _ in range(steps)]
    assert ends == [(False, False)] * (steps - 1) + [(False, True)]


def test_defence_starts_with_a_shot_at_the_goal_and_the_serve_alternates():
    env = HockeyEnv()
    assert [np.sign(env.reset()[0][12]) for _ in range(3)] == [1, -1, 1]
    env.reset(mode=2, seed=1)
    seen = env.step(IDLE)[0]
    assert abs(seen[13] + seen[15] / seen[14] * (-5 - seen[12])) <= 0.76
    assert math.hypot(*seen[14:16]) == pytest.approx(60 * 0.999)


def test_the_two_sides_are_alike():
    rng, games = np.random.default_rng(0), FastGames(2, Mode.NORMAL, True, 0)
    games.reset(np.arange(2), np.arange(2))
    games.set_state(games.observations[0].copy())
    bot = BasicOpponent(weak=False, rng=rng)
    for _ in range(60):
        actions = np.float32([bot.act(games.observations[0, 0]), rng.uniform(-1, 1, 4)])
        games.step(np.array([actions, actions[::-1]]))
    assert games.observations[0] == pytest.approx(games.observations[1, ::-1], abs=1e-2)


def test_wild_play_keeps_every_body_finite_and_the_rackets_on_the_rink():
    rng, games = np.random.default_rng(0), FastGames(400, Mode.NORMAL, True, 0)
    games.reset(np.arange(400), np.arange(400) % 2)
    for _ in range(25):
        actions = rng.choice(np.float32([-1, 1]), (400, 2, 4))
        for _ in range(10):
            games.step(actions)
            assert np.isfinite(games.observations).all()
            assert (abs(games.observations[..., :2]) < (4.1, 3.4)).all()


@pytest.mark.filterwarnings("ignore:.*infinity", "ignore:.*`seed` function")
@pytest.mark.parametrize("keep_mode", [True, False])
def test_gymnasium_accepts_it(keep_mode):
    check_env(gymnasium.make("lab/Hockey-v0", keep_mode=keep_mode).unwrapped)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="TRAIN_SHOOTING"):
        HockeyEnv(mode="shooting")
    with pytest.raises(ValueError, match="4 numbers for each player"):
        HockeyEnv().step(np.zeros(4))


@needs_official
@pytest.mark.parametrize("keep_mode", [True, False])
def test_the_official_backend_repeats_and_agrees_with_ours(keep_mode):
    ours, official, again = (
        make_games(name, 4, Mode.NORMAL, keep_mode, 3) for name in ("fast", "official", "official")
    )
    for games in (ours, official, again):
        games.reset(np.arange(4), np.array([0, 1, 1, 0]))
    assert np.array_equal(official.observations, again.observations)
    assert np.sign(official.observations[:, 0, 12]).tolist() == [-1, 1, 1, -1]
    ours.set_state(official.observations[:, 0])
    for actions in np.random.default_rng(0).uniform(-1, 1, (8, 4, 2, 4)).astype(np.float32):
        ours.step(actions)
        official.step(actions)
    assert ours.observations == pytest.approx(official.observations, abs=0.02)


def test_a_planner_can_rewind_from_a_goal():
    env = HockeyEnv()
    shot = env.reset(seed=0)[0]
    shot[6:8], shot[12:16] = (3, 2.5), (2.5, 0, 20, 0)

    def steps_to_score():
        env.set_state(shot)
        return next(step for step in range(20) if env.step(np.zeros(8))[2])

    assert steps_to_score() == steps_to_score() > 0
    assert env.winner == 1
