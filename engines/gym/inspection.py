"""Jobs that describe an environment to specs, which load no training library themselves."""

from __future__ import annotations

import difflib
import inspect
import pickle
import shlex
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from engines.common.loaded_code import loaded_user_files
from engines.gym.actions import Actions
from engines.gym.making import Env, accepts, find_factory, make_env
from engines.gym.observations import Observations, image_in, leaves
from engines.runtime import Job, JobError, seed_everything

Result = dict[str, Any]
# What to install for a module, where that is not its own name.
PACKAGES = {
    "Box2D": "gymnasium[box2d]",
    "mujoco": "gymnasium[mujoco]",
    "imageio": "gymnasium[mujoco]",
    "pygame": "gymnasium[classic-control]",
    "cv2": "opencv-python",
    "PIL": "pillow",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
MEASURED_STEPS, MEASURED_SECONDS, MEASURED_EPISODES = 4000, 2.0, 3
HELD_STEPS = 32
COMPARED_STEPS, WARMING_STEPS = 4, 60
# What `gymnasium.make` adds.
STATELESS = tuple(
    getattr(gymnasium.wrappers, name) for name in ("OrderEnforcing", "PassiveEnvChecker", "TimeLimit")
)


def explaining(job_function: Callable[[Job], Result]) -> Callable[[Job], Result]:
    """Turns the usual failures to make an environment into a cause and a remedy."""

    @wraps(job_function)
    def explained(job: Job) -> Result:
        try:
            return job_function(job)
        except JobError as error:
            return {"error": str(error), "explained": True}
        except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
            return {"error": install_advice(error, job.config["env_name"]), "explained": True}
        except gymnasium.error.UnregisteredEnv as error:
            remedy = "if a package of yours registers it, write package:ID"
            return {"error": f"{str(error).rstrip('.?')}; {remedy}", "explained": True, "unregistered": True}
        except Exception as error:
            own = loaded_user_files()
            frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in own]
            if not frames or Path(frames[-1].filename).is_relative_to(Path(__file__).parents[1]):
                raise
            place = f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}, in {frames[-1].name}"
            return {"error": f"{type(error).__name__}: {error} ({place})", "explained": True}

    return explained


def install_advice(error: BaseException, env_name: str) -> str:
    cause: BaseException | None = error
    module = None
    while cause is not None:
        module = cause.name if isinstance(cause, ModuleNotFoundError) else module
        cause = cause.__cause__ or cause.__context__
    if module is None:
        return f"{type(error).__name__}: {error}"
    package = module.partition(".")[0]
    wanted = PACKAGES.get(package, package)
    install = f"`{shlex.join([sys.executable, '-m', 'pip', 'install', wanted])}`"
    if package == "gym":
        return (
            f"gym is not installed; in your own code write `import gymnasium as gym`, and else run {install}"
        )
    if env_name.partition(":")[0] == module and "-" in module:
        return f"there is no module {module}; did you mean {module.replace('-', '_')}?"
    if env_name.partition(":")[0] == module and ":" in env_name:
        yours = "run from the folder that holds it, or --set module_folder=FOLDER"
        return f"there is no module {module}; if it is yours, {yours}. If it is published, run {install}"
    return f"{module} is not installed; run {install}"


@explaining
def describe(job: Job) -> Result:
    return unknown_arguments(job, find_factory(job.config)) or facts(job)


def unknown_arguments(job: Job, factory: Callable[..., Any]) -> Result:
    parameters = inspect.signature(factory).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return {}
    names = [name for name in job.config["env"] if name not in parameters]
    unknown = {name: difflib.get_close_matches(name, parameters, 1) for name in names}
    return {"error": "unknown arguments", "unknown": unknown} if unknown else {}


def facts(job: Job, env: Env | None = None) -> Result:
    env = env or make_env(job.config)
    observations, actions = Observations(env.observation_space), Actions(env.action_space)
    _require_gymnasium_api(env)
    parts = list(leaves(env.observation_space))
    return {
        "observations": _in_words(env.observation_space),
        "input_size": observations.size,
        "image": observations.image,
        "dictionary": isinstance(env.observation_space, spaces.Dict),
        "numbers_only": all(isinstance(part, spaces.Box) and part.dtype != np.uint8 for part in parts),
        "images_among_others": not observations.image and any(map(image_in, parts)),
        "actions": _in_words(env.action_space),
        "action_kind": actions.kind,
        "action_size": int(spaces.flatdim(actions.flat)),
        "placeholder_bounds": actions.kind == "unbounded"
        and bool(np.isfinite([actions.low, actions.high]).all()),
        "stateful_wrappers": _stateful_wrappers(env),
        "sources": sorted({__file__, *loaded_user_files()}),
    }


@explaining
def measure(job: Job) -> Result:
    """`describe`, and what some random play shows: the cost of a step, and how episodes end."""
    if unknown := unknown_arguments(job, find_factory(job.config)):
        return unknown
    env = make_env(job.config)
    found, registered = facts(job, env), getattr(getattr(env, "spec", None), "max_episode_steps", None)
    costs, lengths, timeouts, terminates = [], [0], [], False
    deadline, flaw = time.monotonic() + MEASURED_SECONDS, None
    env.reset(seed=0)
    for step, drawn in enumerate(_random_actions(env, MEASURED_STEPS)):
        # Fresh actions cancel out. Held ones, in every other episode, go further and may find an end.
        if len(lengths) % 2 or step % HELD_STEPS == 0:
            action = drawn
        started = time.perf_counter()
        observation, reward, terminated, truncated, _ = env.step(action)
        costs.append(time.perf_counter() - started)
        if flaw is None and (what := _flaw(env.observation_space, observation, reward)):
            flaw = f"at step {lengths[-1] + 1} of an episode of random play, {what}"
        lengths[-1] += 1
        terminates |= bool(terminated)
        timeouts += [lengths[-1]] if truncated else []
        if terminated or truncated:
            env.reset()
            lengths.append(0)
        if time.monotonic() > deadline or (registered and len(lengths) > MEASURED_EPISODES):
            break
    # An environment may also truncate when it goes out of bounds, but not always at the same step.
    seen = max(lengths) if len(timeouts) > 1 and set(timeouts) == {max(lengths)} else None
    warnings = [flaw] if flaw else list(_habits(env, found, endless=len(lengths) == 1 and not registered))
    return found | {
        "warnings": warnings,
        "step_seconds": median(costs),
        "episode_limit": registered or seen,
        "terminates": terminates,
        "times_out": bool(timeouts),
    }


def _flaw(
    space: spaces.Space[Any], observation: Any, reward: Any = 0, name: str = "observation"
) -> str | None:
    """A value that training would fail on. One beyond a Box's bounds does no harm."""
    if not np.isfinite(np.asarray(reward, float)).all():
        return f"the reward is {reward}"
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        found = (_flaw(part, observation[key], name=f"{name}[{key!r}]") for key, part in parts)
        return next(filter(None, found), None)
    if isinstance(space, spaces.Discrete) and not 0 <= observation - space.start < space.n:
        return f"{name} is {observation}, outside {space}"
    if isinstance(space, spaces.Box) and not np.isfinite(np.asarray(observation, float)).all():
        return f"{name} is not finite"
    return None


def _habits(env: Env, found: Result, endless: bool) -> Iterator[str]:
    """What trains, but makes its scores mean less."""
    if endless:
        wrapper = "gymnasium.wrappers:TimeLimit(max_episode_steps=200)"
        yield f"no episode of random play ended; if none ever does, add --set 'wrappers=[\"{wrapper}\"]'"
    if not found["stateful_wrappers"] and _opening(env, COMPARED_STEPS) != _opening(env, COMPARED_STEPS):
        remedy = "call super().reset(seed=seed), and draw from self.np_random"
        yield f"one seed gives different episodes, so runs will not repeat; {remedy}"


def _require_gymnasium_api(env: Env) -> None:
    opening: Any = env.reset(seed=0) if accepts(env.reset, "seed") else None
    if not (_has_length(opening, 2) and isinstance(opening[1], (dict, type(None)))):
        raise JobError("it needs a `reset(self, *, seed=None, options=None)` to return `observation, info`")
    if not _has_length(step := env.step(next(_random_actions(env, 1))), 5):
        raise JobError("it needs its `step` to return `observation, reward, terminated, truncated, info`")
    space = env.observation_space
    if isinstance(space, spaces.Dict) and isinstance(step[0], dict) and not set(space) <= set(step[0]):
        given, declared = (", ".join(map(str, keys)) for keys in (step[0], space))
        raise JobError(
            f"an observation has the keys {given}, and observation_space {declared}; make them agree"
        )
    Observations(space).encode([step[0]])


def _has_length(result: Any, length: int) -> bool:
    return isinstance(result, tuple) and len(result) == length


def _in_words(space: spaces.Space[Any]) -> str:
    if isinstance(space, spaces.Box) and space.low.size > 1:
        bounds = f"{space.low.min():g}, {space.high.max():g}"
        return f"Box({bounds}, {space.shape}, {space.dtype})"
    if isinstance(space, spaces.Dict):
        return f"Dict({', '.join(f'{key}: {_in_words(part)}' for key, part in space.items())})"
    return f"Tuple({', '.join(map(_in_words, space))})" if isinstance(space, spaces.Tuple) else str(space)


def _random_actions(env: Env, count: int) -> Iterator[Any]:
    """As an untrained policy would act, whatever the bounds."""
    actions = Actions(env.action_space)
    actions.flat.seed(0)
    for _ in range(count):
        action = actions.decode(np.array([actions.flat.sample()]))[0]
        yield int(action) if actions.kind == "discrete" else action


def _stateful_wrappers(env: Env) -> list[str]:
    """Those that remember earlier episodes, if the same seed and actions then give other results."""
    wrappers, inner = [], env
    while isinstance(inner, gymnasium.Wrapper):
        wrappers += [] if type(inner) in STATELESS else [inner]
        inner = inner.env
    if not wrappers:
        return []
    fresh, memories = _opening(env, COMPARED_STEPS), [_memory(wrapper) for wrapper in wrappers]
    _opening(env, WARMING_STEPS, seed=1)
    if _opening(env, COMPARED_STEPS) == fresh:
        return []
    return [type(each).__name__ for each, was in zip(wrappers, memories, strict=True) if _memory(each) != was]


def _opening(env: Env, steps: int, seed: int = 0) -> list[Any]:
    seed_everything(seed)
    encode, seen, started = Observations(env.observation_space).encode, [], time.monotonic()
    env.reset(seed=seed)
    for action in _random_actions(env, steps):
        observation, reward, terminated, truncated, _ = env.step(action)
        seen.append((encode([observation]).tobytes(), np.asarray(reward).tobytes()))
        if terminated or truncated:
            env.reset()
        if len(seen) >= COMPARED_STEPS and time.monotonic() > started + MEASURED_SECONDS:
            break
    return seen


def _memory(wrapper: Env) -> dict[str, bytes]:
    """Its attributes, but for counters."""
    memory = {}
    for name, value in vars(wrapper).items():
        if not isinstance(value, (gymnasium.Env, int)):
            with suppress(Exception):  # such as a lambda, which remembers nothing
                memory[name] = pickle.dumps(value)
    return memory
