"""Flight, cargo and collisions for many arenas at once. Units are metres, seconds and kilograms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from engines.envs.randomness import Generator, uniform

Floats = NDArray[np.float32]
Record = Any  # one element of a DRONE array; Numba reads its fields as attributes

# The task. These numbers define what a score means.
HALF_WIDTH, CEILING = 10.0, 10.0
GRIP_DISTANCE, MAX_GRIP_SPEED = 0.35, 1.0
COLLISION_DISTANCE = 0.5
MIN_CARRY_DISTANCE = 3.0
MIN_BOX_MASS, MAX_BOX_MASS = 0.1, 0.3
STEP_SECONDS, EPISODE_STEPS = 0.05, 400
HANDLE_HEIGHT = 0.5  # of a box that stands on the floor or on its pad
SPAWN_HALF_WIDTH = 8.0

# The airframe: an X quadrotor that hovers, unladen, at half thrust.
GRAVITY, MASS = 9.81, 1.0
MOTOR_THRUST = MASS * GRAVITY / 2
MOTOR_LAG_SECONDS = 0.05
MOMENT_ARM, YAW_TORQUE_PER_NEWTON = 0.12, 0.03
TILT_INERTIA, YAW_INERTIA = 0.02, 0.035
DRAG, SPIN_DRAG = 0.3, 0.06
SUBSTEPS = 2

# Observations and rewards.
SENSOR_RANGE, LOOKAHEAD_SECONDS = 5.0, 1.2
SAFE_DISTANCE, DANGER_PENALTY = 1.4, 0.1
CRUISE_SPEED, APPROACH_GAIN = 3.0, 1.2
GRIP_REWARD, DELIVERY_REWARD, CRASH_REWARD = 0.7, 1.0, -1.0
OBSERVATIONS = 30
OUTCOMES = ("success_rate", "mean_reward", "collision_rate", "oob", "episode_length")

_FIELDS = (
    "x y z vx vy vz qw qx qy qz wx wy wz motor0 motor1 motor2 motor3 "
    "box_x box_y pad_x pad_y box_mass carrying steps total_reward potential"
)
DRONE = np.dtype([(name, np.float64) for name in _FIELDS.split()])


@njit(cache=True, fastmath=True, inline="always")
def _norm(x: float, y: float, z: float) -> float:
    return math.sqrt(x * x + y * y + z * z)


@njit(cache=True, fastmath=True, inline="always")
def _to_target(drone: Record) -> tuple[float, float, float]:
    if drone.carrying:
        return drone.pad_x - drone.x, drone.pad_y - drone.y, HANDLE_HEIGHT - drone.z
    return drone.box_x - drone.x, drone.box_y - drone.y, HANDLE_HEIGHT - drone.z


@njit(cache=True, fastmath=True)
def _nearest(arena: NDArray[Any], index: int) -> tuple[int, float]:
    """The closest other drone and its distance; the drone itself when it flies alone."""
    drone, nearest, min_squared = arena[index], index, 1e6
    for other in range(len(arena)):
        candidate = arena[other]
        squared = (candidate.x - drone.x) ** 2 + (candidate.y - drone.y) ** 2 + (candidate.z - drone.z) ** 2
        if other != index and squared < min_squared:
            nearest, min_squared = other, squared
    return nearest, math.sqrt(min_squared)


@njit(cache=True, fastmath=True)
def _near_miss(drone: Record, other: Record) -> tuple[float, float, float, float]:
    """If both held their course: the danger from 0 to 1, and the direction in which the other would pass."""
    x, y, z = other.x - drone.x, other.y - drone.y, other.z - drone.z
    vx, vy, vz = other.vx - drone.vx, other.vy - drone.vy, other.vz - drone.vz
    if not 0 < _norm(x, y, z) < SENSOR_RANGE:
        return 0.0, 0.0, 0.0, 0.0
    seconds = min(LOOKAHEAD_SECONDS, max(0.0, -(x * vx + y * vy + z * vz) / (vx**2 + vy**2 + vz**2 + 1e-6)))
    x, y, z = x + seconds * vx, y + seconds * vy, z + seconds * vz
    miss = _norm(x, y, z) + 1e-6
    return max(0.0, 1 - miss / SAFE_DISTANCE), x / miss, y / miss, z / miss


@njit(cache=True, fastmath=True)
def _potential(drone: Record, neighbour: Record) -> float:
    """Higher when close to the target, level, calm, out of danger, and moving as a careful pilot would.

    The shaping reward is its change, never its value, so hovering in a good state earns nothing.
    """
    dx, dy, dz = _to_target(drone)
    distance = _norm(dx, dy, dz)
    # The pilot keeps clear of the floor until nearly above the target.
    climb = dz + min(1.5, 0.4 * _norm(dx, dy, 0.0))
    gain = min(APPROACH_GAIN, CRUISE_SPEED / (_norm(dx, dy, climb) + 1e-6))
    velocity_error = _norm(drone.vx - gain * dx, drone.vy - gain * dy, drone.vz - gain * climb)
    tilt = 2 * (drone.qx**2 + drone.qy**2)
    spin = _norm(drone.wx, drone.wy, drone.wz)
    progress = -0.08 * distance + 0.5 / (1 + 2 * distance) - 0.08 * velocity_error
    return float(progress - 0.3 * tilt - 0.02 * spin - 0.5 * _near_miss(drone, neighbour)[0])


@njit(cache=True, fastmath=True)
def _spawn(arena: NDArray[Any], index: int, generator: Generator) -> None:
    drone, span = arena[index], SPAWN_HALF_WIDTH
    for _ in range(32):
        drone.x, drone.y = uniform(generator, -span, span), uniform(generator, -span, span)
        drone.z = uniform(generator, 2.0, 6.0)
        if _nearest(arena, index)[1] > 4 * COLLISION_DISTANCE:
            break
    drone.box_x, drone.box_y = uniform(generator, -span, span), uniform(generator, -span, span)
    while True:
        drone.pad_x, drone.pad_y = uniform(generator, -span, span), uniform(generator, -span, span)
        if _norm(drone.pad_x - drone.box_x, drone.pad_y - drone.box_y, 0.0) >= MIN_CARRY_DISTANCE:
            break
    heading = uniform(generator, -math.pi, math.pi)
    drone.qw, drone.qx, drone.qy, drone.qz = math.cos(heading / 2), 0.0, 0.0, math.sin(heading / 2)
    drone.vx = drone.vy = drone.vz = drone.wx = drone.wy = drone.wz = 0.0
    drone.motor0 = drone.motor1 = drone.motor2 = drone.motor3 = 0.5
    drone.box_mass = MASS * uniform(generator, MIN_BOX_MASS, MAX_BOX_MASS)
    drone.carrying = drone.steps = drone.total_reward = 0.0
    drone.potential = _potential(drone, arena[_nearest(arena, index)[0]])


@njit(cache=True, fastmath=True, inline="always")
def _throttle(command: float) -> float:
    return (min(1.0, max(-1.0, command)) + 1) / 2


@njit(cache=True, fastmath=True)
def _integrate(drone: Record, commands: Floats) -> None:
    """Semi-implicit Euler for a rigid body. Spin is in the body's frame, velocity in the world's."""
    dt = STEP_SECONDS / SUBSTEPS
    response = 1 - math.exp(-dt / MOTOR_LAG_SECONDS)
    mass = MASS + drone.carrying * drone.box_mass
    for _ in range(SUBSTEPS):
        drone.motor0 += response * (_throttle(commands[0]) - drone.motor0)
        drone.motor1 += response * (_throttle(commands[1]) - drone.motor1)
        drone.motor2 += response * (_throttle(commands[2]) - drone.motor2)
        drone.motor3 += response * (_throttle(commands[3]) - drone.motor3)
        # Front left, rear left, rear right, front right.
        m0, m1, m2, m3 = drone.motor0, drone.motor1, drone.motor2, drone.motor3
        wx, wy, wz = drone.wx, drone.wy, drone.wz
        gyroscopic = (YAW_INERTIA - TILT_INERTIA) * wz
        roll = MOTOR_THRUST * MOMENT_ARM * (m0 + m1 - m2 - m3) - gyroscopic * wy
        pitch = MOTOR_THRUST * MOMENT_ARM * (m1 + m2 - m0 - m3) + gyroscopic * wx
        yaw = MOTOR_THRUST * YAW_TORQUE_PER_NEWTON * (m0 - m1 + m2 - m3)
        drone.wx = wx = wx + dt * (roll - SPIN_DRAG * wx) / TILT_INERTIA
        drone.wy = wy = wy + dt * (pitch - SPIN_DRAG * wy) / TILT_INERTIA
        drone.wz = wz = wz + dt * (yaw - SPIN_DRAG * wz) / YAW_INERTIA

        qw = drone.qw - dt / 2 * (drone.qx * wx + drone.qy * wy + drone.qz * wz)
        qx = drone.qx + dt / 2 * (drone.qw * wx + drone.qy * wz - drone.qz * wy)
        qy = drone.qy + dt / 2 * (drone.qw * wy + drone.qz * wx - drone.qx * wz)
        qz = drone.qz + dt / 2 * (drone.qw * wz + drone.qx * wy - drone.qy * wx)
        unit = 1 / math.sqrt(qw * qw + qx * qx + qy * qy + qz * qz)
        qw, qx, qy, qz = qw * unit, qx * unit, qy * unit, qz * unit
        drone.qw, drone.qx, drone.qy, drone.qz = qw, qx, qy, qz

        thrust = MOTOR_THRUST * (m0 + m1 + m2 + m3)
        drone.vx += dt * (thrust * 2 * (qx * qz + qw * qy) - DRAG * drone.vx) / mass
        drone.vy += dt * (thrust * 2 * (qy * qz - qw * qx) - DRAG * drone.vy) / mass
        drone.vz += dt * ((thrust * (1 - 2 * (qx * qx + qy * qy)) - DRAG * drone.vz) / mass - GRAVITY)
        drone.x += dt * drone.vx
        drone.y += dt * drone.vy
        drone.z += dt * drone.vz


@njit(cache=True, fastmath=True, inline="always")
def _write_body_frame(
    drone: Record, x: float, y: float, z: float, scale: float, obs: Floats, at: int
) -> None:
    """Writes a world-frame vector to `obs[at : at + 3]`, scaled and rotated into the body frame."""
    tx = 2 * (drone.qz * y - drone.qy * z)
    ty = 2 * (drone.qx * z - drone.qz * x)
    tz = 2 * (drone.qy * x - drone.qx * y)
    obs[at] = scale * (x + drone.qw * tx + drone.qz * ty - drone.qy * tz)
    obs[at + 1] = scale * (y + drone.qw * ty + drone.qx * tz - drone.qz * tx)
    obs[at + 2] = scale * (z + drone.qw * tz + drone.qy * tx - drone.qx * ty)


@njit(cache=True, fastmath=True)
def _observe(arena: NDArray[Any], observations: Floats) -> None:
    for index in range(len(arena)):
        drone, obs = arena[index], observations[index]
        dx, dy, dz = _to_target(drone)
        distance = _norm(dx, dy, dz)
        _write_body_frame(drone, dx, dy, dz, 1 / max(1.5, distance / 2), obs, 0)
        _write_body_frame(drone, drone.vx, drone.vy, drone.vz, 0.5, obs, 3)
        _write_body_frame(drone, 0.0, 0.0, 1.0, 2.0, obs, 6)
        obs[8] -= 2.0  # zero in level flight
        obs[9], obs[10], obs[11] = drone.wx / 3, drone.wy / 3, drone.wz / 3
        obs[12], obs[13] = 2 * drone.motor0 - 1, 2 * drone.motor1 - 1
        obs[14], obs[15] = 2 * drone.motor2 - 1, 2 * drone.motor3 - 1
        obs[16] = drone.carrying
        obs[17] = drone.carrying * drone.box_mass / MAX_BOX_MASS
        obs[18] = min(drone.z, 3.0) - 1.5
        obs[19] = distance / 8
        nearest, gap = _nearest(arena, index)
        other, closeness = arena[nearest], max(0.0, 1 - gap / SENSOR_RANGE)
        bearing = 2 * closeness / (gap + 1e-6)
        _write_body_frame(drone, other.x - drone.x, other.y - drone.y, other.z - drone.z, bearing, obs, 20)
        _write_body_frame(
            drone, other.vx - drone.vx, other.vy - drone.vy, other.vz - drone.vz, closeness / 2, obs, 23
        )
        danger, passing_x, passing_y, passing_z = _near_miss(drone, other)
        _write_body_frame(drone, passing_x, passing_y, passing_z, 3 * danger, obs, 26)
        obs[29] = closeness


@njit(cache=True, fastmath=True)
def _reward_and_done(drone: Record, neighbour: Record, gap: float, outcome: Floats) -> tuple[float, bool]:
    """Picks up or delivers the box, and returns (reward, done). When done, fills `outcome` as in OUTCOMES."""
    potential = _potential(drone, neighbour)
    reward = potential - drone.potential - DANGER_PENALTY * _near_miss(drone, neighbour)[0]
    drone.potential = potential
    drone.steps += 1
    outside = max(abs(drone.x), abs(drone.y)) > HALF_WIDTH or not 0 < drone.z < CEILING
    dx, dy, dz = _to_target(drone)
    settled = _norm(dx, dy, dz) < GRIP_DISTANCE and _norm(drone.vx, drone.vy, drone.vz) < MAX_GRIP_SPEED
    collided, delivered = gap < COLLISION_DISTANCE, False
    if outside or collided:
        reward = CRASH_REWARD
    elif settled and drone.carrying:
        reward, delivered = DELIVERY_REWARD, True
    elif settled:
        reward, drone.carrying = GRIP_REWARD, 1.0
        drone.potential = _potential(drone, neighbour)
    drone.total_reward += reward
    ended = delivered or outside or collided or drone.steps >= EPISODE_STEPS
    if ended:
        outcome[0], outcome[1], outcome[2] = delivered, drone.total_reward, collided
        outcome[3], outcome[4] = outside, drone.steps
    return reward, ended


@njit(cache=True, fastmath=True)
def reset(arenas: NDArray[Any], generator: Generator, observations: Floats) -> None:
    for number in range(len(arenas)):
        arena = arenas[number]
        for index in range(len(arena)):
            _spawn(arena, index, generator)
        _observe(arena, observations[number * len(arena) :])


@njit(cache=True, fastmath=True)
def step(
    arenas: NDArray[Any],
    generator: Generator,
    actions: Floats,
    observations: Floats,
    rewards: Floats,
    terminals: NDArray[np.bool_],
    outcomes: Floats,
) -> None:
    """Advances every drone by one step. One whose episode ends starts the next at once."""
    for number in range(len(arenas)):
        arena = arenas[number]
        first = number * len(arena)
        for index in range(len(arena)):
            _integrate(arena[index], actions[first + index])
        for index in range(len(arena)):
            agent = first + index
            nearest, gap = _nearest(arena, index)
            rewards[agent], terminals[agent] = _reward_and_done(
                arena[index], arena[nearest], gap, outcomes[agent]
            )
        for index in range(len(arena)):
            if terminals[first + index]:
                _spawn(arena, index, generator)
        _observe(arena, observations[first:])
