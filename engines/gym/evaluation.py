"""Scores a policy on episodes that training never sees."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces

from engines.common.interfaces import Agent, Config
from engines.gym.constants import CUT_OFF
from engines.gym.copies import Copies, Episode
from engines.gym.episodes import columns_of
from engines.gym.making import make_env
from engines.runtime import Job, JobError
from engines.scores import by_episode, summarise
from engines.util.snapshot import Snapshot

MAX_COPIES = 32
SEEDS_PER_ROUND = 32


def score(job: Job, agent_for: Callable[[Copies], Agent], seed: int, episodes: int) -> dict[str, Any]:
    """The evaluation document. `agent_for` is given the environments, for their spaces."""
    # A run that trains on edited code is judged, from its first evaluation on, by the code as it was.
    config, unedited = as_evaluated(job.config), job.arguments.get("unedited")
    with _own_random_numbers(seed):
        copies = Copies(config, min(episodes, MAX_COPIES), seed, unedited and Snapshot.of(unedited))
        if unedited:
            _require_same_spaces(config, copies)
        played = _play(job, agent_for(copies), copies, seed, episodes)
        copies.close()
    columns = columns_of(played)
    cut_off = int(sum(columns[CUT_OFF]))
    if not cut_off and f"eval/{CUT_OFF}" not in job.last_values:
        del columns[CUT_OFF]
    if cut_off and job.kind != "train":
        print(f"warning: {cut_off} of {episodes} episodes were cut off at eval.max_steps")
    listed = {name: [_as_number(episode.get(name)) for episode in played] for name in columns}
    return (
        summarise(columns, episodes)
        | {CUT_OFF: cut_off}
        | by_episode(listed, job.arguments.get("verbose", False))
    )


def _require_same_spaces(config: Config, unedited: Copies) -> None:
    """The bounds of observations may differ, since a policy is not built on them."""
    with closing(make_env(config)) as edited:
        was, now = unedited.observation_space, edited.observation_space
        same_boxes = isinstance(was, spaces.Box) and isinstance(now, spaces.Box) and was.shape == now.shape
        for part, before, after in (
            ("observations", was, was if same_boxes else now),
            ("actions", unedited.action_space, edited.action_space),
        ):
            if before != after:
                raise JobError(
                    f"the edit changes the {part}, so the policy does not fit the baseline's environment, "
                    f"which scores it; keep them as they were: {before}, not {after}"
                )


def _as_number(value: float | None) -> float | None:
    return float(value) if isinstance(value, bool) else value


def as_evaluated(config: Config) -> Config:
    return {**config, "env": config["env"] | config["eval"].get("env", {})}


def episode_seeds(engine: str, seed: int, episodes: int) -> list[int]:
    """Each engine's way is part of its tasks, whose stored scores are on these very episodes."""

    def spawned(entropy: int, count: int, *key: int) -> list[int]:
        return list(np.random.SeedSequence(entropy, spawn_key=key).generate_state(count).tolist())

    if engine == "mlx":
        return spawned(seed, episodes, 1)
    key, rounds = [0] if engine == "puffer" else [], spawned(seed, math.ceil(episodes / SEEDS_PER_ROUND))
    return [each for entropy in rounds for each in spawned(entropy, SEEDS_PER_ROUND, *key)][:episodes]


def _play(job: Job, agent: Agent, copies: Copies, seed: int, episodes: int) -> list[Episode]:
    """Each episode has its own seed and is played out, so that short ones are not favoured."""
    settings = job.config["eval"]
    waiting = list(enumerate(episode_seeds(job.config["engine"], seed, episodes)))[::-1]
    state = np.zeros((copies.count, agent.state_size), np.float32)
    playing: dict[int, int] = {}  # the episode in each copy
    observations: dict[int, Any] = {}
    played: dict[int, Episode] = {}
    while waiting or playing:
        seeds = {}
        for index in range(copies.count):
            if waiting and index not in playing:
                playing[index], seeds[index] = waiting.pop()
                state[index] = 0
        if seeds:
            observations.update(zip(seeds, copies.reset(seeds), strict=True))
        indices = list(playing)
        actions, state[indices] = agent.decide(
            [observations[index] for index in indices], state[indices], settings.get("deterministic", True)
        )
        for index, step in zip(indices, copies.step(indices, actions, settings["max_steps"]), strict=True):
            observations[index] = step.observation
            if step.episode:
                played[playing.pop(index)] = step.episode | {CUT_OFF: not (step.terminated or step.truncated)}
        job.beat_or_abandon()
    return [played[number] for number in range(episodes)]


@contextmanager
def _own_random_numbers(seed: int) -> Iterator[None]:
    """An environment may draw from the global generators, which training must find as it left them."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
