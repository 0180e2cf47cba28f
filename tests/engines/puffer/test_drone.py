import numpy as np
import pytest

from engines.envs.drone import physics
from engines.puffer.envs.drone.env import Drone

HOVER = [0, 0, 0, 0]


def level(count=1, **state):
    env = Drone(1, count)
    env.reset(seed=0)
    for name, value in {"qw": 1, "qz": 0, "x": 0, "y": 0, "z": 5, **state}.items():
        env.arenas[name] = value
    return env


def fly(env, action, steps=1):
    for _ in range(steps):
        logs = env.step(np.tile(np.float32(action), (env.num_agents, 1)))[4]
    return logs[0] if logs else env.arenas[0, 0]


def test_half_thrust_hovers_and_a_box_weighs_it_down():
    assert fly(level(), HOVER, 40)["z"] == pytest.approx(5)
    laden = fly(level(carrying=1, box_mass=0.25), HOVER)
    assert laden["vz"] == pytest.approx(-9.81 * 0.2 * 0.05, rel=0.02)


def test_motors_lag_and_air_drags():
    assert fly(level(), [1, 1, 1, 1])["motor0"] == pytest.approx(1 - 0.5 / np.e)
    assert fly(level(vx=2), HOVER, 20)["vx"] == pytest.approx(2 * np.exp(-0.3), rel=0.01)


@pytest.mark.parametrize(("action", "axis"), [([0.2, 0.2, -0.2, -0.2], "vy"), ([0.2, -0.2, -0.2, 0.2], "vx")])
def test_it_slides_away_from_the_stronger_side(action, axis):
    drone = fly(level(), action, 6)
    assert drone[axis] < -0.1
    assert drone["vx" if axis == "vy" else "vy"] == pytest.approx(0, abs=1e-9)


def test_observations_are_in_the_body_frame():
    facing_y = level(qw=np.sqrt(0.5), qz=np.sqrt(0.5), box_x=0, box_y=1.5, z=0.5)
    fly(facing_y, HOVER)
    assert facing_y.observations[0, :3] == pytest.approx([1, 0, 0], abs=1e-6)


@pytest.mark.parametrize(("gap", "speed", "grips"), [(0.34, 0, 1), (0.36, 0, 0), (0, 0.98, 1), (0, 1.05, 0)])
def test_grip_needs_both_tolerances(gap, speed, grips):
    assert fly(level(z=0.5, box_x=gap, box_y=0, vy=speed), HOVER)["carrying"] == grips


def test_each_ending_is_reported():
    delivered = fly(level(z=0.5, carrying=1, pad_x=0.3, pad_y=0), HOVER)
    assert (delivered["success_rate"], delivered["n"]) == (1, 1)
    assert fly(level(z=0.5, carrying=0, pad_x=0, pad_y=0, box_x=5), HOVER)["steps"] == 1
    assert fly(level(x=9.99, vx=1), HOVER)["oob"] == 1
    assert fly(level(2, x=[0, 0.49]), HOVER)["collision_rate"] == 1
    assert fly(level(2, x=[0, 0.51]), HOVER)["steps"] == 1
    timeout = fly(level(), HOVER, 400)
    assert (timeout["success_rate"], timeout["episode_length"]) == (0, 20 / physics.STEP_SECONDS)


def test_spawns_follow_the_rules_and_the_seed():
    env = Drone(256, 4)
    first = env.reset(seed=1)[0].copy()
    drones = env.arenas
    assert np.hypot(drones["box_x"] - drones["pad_x"], drones["box_y"] - drones["pad_y"]).min() >= 3
    assert 0.1 <= drones["box_mass"].min() < 0.11 < 0.29 < drones["box_mass"].max() <= 0.3
    assert np.array_equal(env.reset(seed=1)[0], first)
    assert not np.array_equal(Drone(256, 4, stream=1).reset(seed=1)[0], first)
