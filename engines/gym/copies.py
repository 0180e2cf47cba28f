"""Copies of an environment, stepped in this process or shared out among workers, with the same results."""

from __future__ import annotations

import copy
import math
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from engines.common.interfaces import Config
from engines.gym.constants import INFO_PREFIX, SUCCESS, action_repeat
from engines.gym.making import make_env
from engines.runtime import JobError, seed_everything
from engines.util.exit_codes import describe_exit
from engines.util.snapshot import Snapshot, in_use

Episode = dict[str, float]
MAX_INFO_METRICS = 32


class Step(NamedTuple):
    reached: Any
    """The observation that the action led to."""
    reward: float
    terminated: bool
    truncated: bool
    episode: Episode | None
    """The metrics of the episode, if it ended or was cut off."""
    observation: Any
    """What to act on next: `reached`, or the start of a new episode."""


class Copy:
    """One environment, and the totals of its current episode."""

    def __init__(self, config: Config, render: bool = False) -> None:
        self.env, self._repeat = make_env(config, render), action_repeat(config)
        self.total, self.length = 0.0, 0
        self._info: dict[Any, Any] = {}

    def describe(self) -> tuple[Any, Any, str | None]:
        spec = getattr(self.env, "spec", None)
        return self.env.observation_space, self.env.action_space, getattr(spec, "id", None)

    def reset(self, seed: int | None) -> Any:
        self.total, self.length, self._info = 0.0, 0, {}
        return _snapshot(self.env.reset(seed=seed)[0])

    def step(self, action: Any, cut_off_at: int | None) -> Step:
        """Starts a new episode when one ends, unless it is being scored, which `cut_off_at` means."""
        total = 0.0
        for _ in range(self._repeat):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += reward.item() if isinstance(reward, np.ndarray) else float(reward)
            self.length += 1
            self._info.update(info or {})
            if ended := terminated or truncated or self.length == cut_off_at:
                break
        self.total += total
        reached, episode = _snapshot(observation), self._episode() if ended else None
        following = self.reset(None) if ended and cut_off_at is None else reached
        return Step(reached, total, bool(terminated), bool(truncated and not terminated), episode, following)

    def _episode(self) -> Episode:
        """Each number in `info` counts with the last value that it had. Booleans stay so: they are rates."""
        episode: Episode = {"mean_reward": self.total, "episode_length": self.length}
        if "is_success" in self._info:
            episode[SUCCESS] = bool(self._info.pop("is_success"))
        numbers = [
            (f"{INFO_PREFIX}{name}", bool(value) if isinstance(value, (bool, np.bool_)) else float(value))
            for name, value in self._info.items()
            if isinstance(value, (Real, np.bool_)) and math.isfinite(value)
        ]
        return episode | dict(numbers[:MAX_INFO_METRICS])

    def close(self) -> None:
        self.env.close()


def _snapshot(observation: Any) -> Any:
    """An environment may write every observation into the same array."""
    return observation.copy() if isinstance(observation, np.ndarray) else copy.deepcopy(observation)


Calls = Mapping[int, tuple[Any, ...]]


class Copies:
    """Worker `w` of `n` holds copies w, w + n, and so on."""

    def __init__(self, config: Config, count: int, seed: int, apart: Snapshot | None = None) -> None:
        """With `apart`, they are made from that code, in a process that has loaded no other."""
        self.count, self._seconds, self._ended = count, 0.0, 0
        workers = min(count, config.get("vec", {}).get("num_workers", 1))
        shares = [range(first, count, workers) for first in range(workers)] if workers > 1 or apart else []
        self._workers = [_Worker(config, share, seed, apart) for share in shares]
        self._own = [] if shares else [Copy(config) for _ in range(count)]
        self.observation_space, self.action_space, self.env_id = self._call("describe", {0: ()})[0]

    def reset(self, seeds: Mapping[int, int | None]) -> list[Any]:
        return self._call("reset", {index: (seed,) for index, seed in seeds.items()})

    def step(self, indices: Sequence[int], actions: Any, cut_off_at: int | None = None) -> list[Step]:
        started = time.perf_counter()
        actions = actions.tolist() if isinstance(self.action_space, Discrete) else actions
        steps = self._call(
            "step", {index: (action, cut_off_at) for index, action in zip(indices, actions, strict=True)}
        )
        self._seconds += time.perf_counter() - started
        self._ended += sum(step.episode is not None for step in steps)
        return steps

    @property
    def episode_seconds(self) -> float:
        """The time that stepping an episode has taken so far."""
        return self._seconds / max(self._ended, self.count)

    def close(self) -> None:
        self._call("close", dict.fromkeys(range(self.count), ()))
        for worker in self._workers:
            worker.end()

    def _call(self, method: str, calls: Calls) -> list[Any]:
        if self._own:
            return [getattr(self._own[index], method)(*arguments) for index, arguments in calls.items()]
        for worker in self._workers:
            worker.send(method, {index: calls[index] for index in worker.indices if index in calls})
        results = {index: result for worker in self._workers for index, result in worker.receive().items()}
        return [results[index] for index in calls]


class _Worker:
    def __init__(self, config: Config, indices: range, seed: int, apart: Snapshot | None) -> None:
        # Python 3.14's fork server would let Slurm's SIGTERM kill the workers before the trainer has saved.
        default = "fork" if sys.platform == "linux" else None
        method = "spawn" if apart else multiprocessing.get_start_method(allow_none=True) or default
        context: Any = multiprocessing.get_context(method)
        self.indices = indices
        self._pipe, theirs = context.Pipe()
        arguments = theirs, self._pipe, config, indices, seed, apart or in_use()
        self._process = context.Process(target=_serve, args=arguments)
        self._process.start()
        theirs.close()

    def send(self, method: str, calls: Calls) -> None:
        try:
            self._pipe.send((method, calls))
        except OSError:
            raise self._death() from None

    def receive(self) -> dict[int, Any]:
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError):
            raise self._death() from None
        if isinstance(answer, str):
            raise JobError(answer)
        return dict(answer)

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _death(self) -> JobError:
        self._process.join()
        return JobError(
            f"an environment worker died: it {describe_exit(self._process.exitcode)}; see the log"
        )


def _serve(
    pipe: Connection,
    trainers_end: Connection,
    config: Config,
    indices: range,
    seed: int,
    code: Snapshot | None,
) -> None:
    # A forked worker inherits it, and would never see the pipe close when its trainer dies.
    trainers_end.close()
    if code and not in_use():
        code.use()
    copies: dict[int, Copy] = {}
    # Forked workers would otherwise share the state of the global generators.
    seed_everything(int(np.random.SeedSequence([seed, indices[0]]).generate_state(1)[0]))
    while True:
        try:
            method, calls = pipe.recv()
        except (EOFError, ConnectionError):
            os._exit(0)
        try:
            copies = copies or {index: Copy(config) for index in indices}
            pipe.send({index: getattr(copies[index], method)(*given) for index, given in calls.items()})
        except Exception as error:
            traceback.print_exc()
            pipe.send(f"{type(error).__name__}: {error}")
