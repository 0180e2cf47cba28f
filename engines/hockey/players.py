"""Every kind of player, behind one interface: raw observations in, four actions within bounds out."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from engines import registry
from engines.checkpoints import Checkpoint, CheckpointError
from engines.common.factories import user_factory
from engines.common.interfaces import Flags, Floats, Indices, Policy
from engines.common.policy_files import config_of, job_hook, load_policy
from engines.envs.hockey.bots import Bots
from engines.envs.hockey.rules import ACTIONS, OBSERVATIONS
from engines.hockey.features import Inputs
from engines.hockey.lookahead import Judge, Lookahead
from engines.hockey.player_names import BOTS, HOCKEY, needs_no_checkpoint, require_hockey
from engines.runtime import JobError

MAX_PARALLEL_SCRIPTED_GAMES = 16


@dataclass(frozen=True)
class Player:
    make_policy: Callable[[int, int, bool], Policy]
    """Builds its policy, given the number of parallel games, a seed and the games' keep mode."""
    keep_mode: bool | None = None
    """The keep mode that it was trained with; None if it plays both."""
    max_parallel_games: int = 1024


def load_player(name: str, action_repeat: int | None = None, lookahead: int | None = None) -> Player:
    """A player by any name that `locate_player` gives. Each setting that is given replaces its own."""
    checkpoint = None if needs_no_checkpoint(name) else Checkpoint.read(Path(name))
    if not checkpoint or not (config := config_of(checkpoint)):
        if lookahead:
            raise JobError(f"{name} has no critic of ours to look ahead with; name a run, or leave that out")
        return _holding(_foreign(checkpoint) if checkpoint else _without_checkpoint(name), action_repeat or 1)
    require_hockey(name, config["env_name"])
    env = {"keep_mode": True, "action_repeat": 1, "lookahead": 0} | config["env"]
    env["action_repeat"] = action_repeat or env["action_repeat"]
    if steps := env["lookahead"] if lookahead is None else lookahead:
        judge = job_hook(config, "load_judge")(checkpoint, config)
        return _holding(looking_ahead(judge, steps, env["keep_mode"]), env["action_repeat"])
    # A recurrent policy keeps state for each game.
    make_policy = partial(deepcopy, load_policy(checkpoint, config))
    if config["env_name"] == HOCKEY:
        return trained(make_policy, env)
    observed = OBSERVATIONS if env["keep_mode"] else 16
    return _network_player(make_policy, lambda seen: np.asarray(seen[:, :observed], np.float32), env)


def looking_ahead(judge: Judge, steps: int, keep_mode: bool = True) -> Player:
    return Player(lambda _, __, games_keep_mode: Lookahead(judge, steps, games_keep_mode), keep_mode)


def trained(make_policy: Callable[[], Policy], env: dict[str, Any]) -> Player:
    """A network, with the inputs and the action repeat of the `env` table that it was trained under."""
    return _network_player(make_policy, Inputs(env), env)


def _network_player(
    make_policy: Callable[[], Policy], inputs: Callable[[Floats], Floats], env: dict[str, Any]
) -> Player:
    player = Player(lambda *_: _ClippedPolicy(make_policy(), inputs), env["keep_mode"])
    return _holding(player, env["action_repeat"])


def _holding(player: Player, repeat: int) -> Player:
    def make_policy(count: int, seed: int, keep_mode: bool) -> Policy:
        return _ActionRepeatPolicy(player.make_policy(count, seed, keep_mode), repeat, count)

    return player if repeat == 1 else replace(player, make_policy=make_policy)


def _without_checkpoint(name: str) -> Player:
    if name in BOTS:
        return Player(lambda count, seed, _: Bots(name, count, seed))
    return Player(lambda count, seed, _: _RandomPolicy(seed)) if name == "random" else _scripted(name)


def _foreign(checkpoint: Checkpoint) -> Player:
    config = registry.adopted_config(checkpoint) or _raise_unreadable(checkpoint)
    policy = load_policy(checkpoint, dict(config))
    return Player(lambda *_: _ClippedPolicy(deepcopy(policy)), keep_mode=policy.observed == OBSERVATIONS)


def _raise_unreadable(checkpoint: Checkpoint) -> NoReturn:
    from engines.common.torch_setup import read_tensors

    read_tensors(checkpoint.path)  # raises a more specific error if the file is damaged
    raise CheckpointError(
        f"{checkpoint.path} holds no hockey actor that an engine can read; docs/hockey.md lists the formats"
    )


class _ClippedPolicy:
    def __init__(self, policy: Policy, inputs: Callable[[Floats], Floats] = np.asarray) -> None:
        self._policy, self._inputs = policy, inputs

    def act(self, observations: Floats, games: Indices, first: Flags) -> Floats:
        raw_actions = self._policy.act(self._inputs(observations), games, first)[:, :ACTIONS]
        actions = np.zeros((len(games), ACTIONS), np.float32)
        actions[:, : raw_actions.shape[1]] = np.where(np.isnan(raw_actions), 0, raw_actions.clip(-1, 1))
        return actions


class _ActionRepeatPolicy:
    def __init__(self, policy: Policy, repeat: int, count: int) -> None:
        self._policy, self._repeat = policy, repeat
        self._last_actions = np.zeros((count, ACTIONS), np.float32)
        self._steps = np.zeros(count, np.int64)

    def act(self, observations: Floats, games: Indices, first: Flags) -> Floats:
        steps = np.where(first, 0, self._steps[games] + 1)
        self._steps[games] = steps
        due = steps % self._repeat == 0
        if due.any():
            self._last_actions[games[due]] = self._policy.act(observations[due], games[due], first[due])
        return self._last_actions[games]


class _RandomPolicy:
    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def act(self, observations: Floats, games: Indices, first: Flags) -> Floats:
        return self._rng.uniform(-1, 1, (len(games), ACTIONS)).astype(np.float32)


def _scripted(name: str) -> Player:
    try:
        factory: Any = user_factory(name)
    except (AttributeError, ImportError) as error:
        raise JobError(
            f"cannot load the player {name}: {error}; run from its folder, or install it"
        ) from None
    return Player(
        lambda count, _, keep_mode: _ClippedPolicy(_ScriptedPolicy(name, factory, keep_mode)),
        None,
        MAX_PARALLEL_SCRIPTED_GAMES,
    )


class _ScriptedPolicy:
    """A user's agent, one for each game: a function of an observation, or an object with `act`."""

    def __init__(self, name: str, factory: Callable[[], Any], keep_mode: bool) -> None:
        self._name, self._factory, self._observed = name, factory, OBSERVATIONS if keep_mode else 16
        self._agents: dict[int, Any] = {}

    def act(self, observations: Floats, games: Indices, first: Flags) -> Floats:
        actions = np.zeros((len(games), ACTIONS), np.float32)
        for row, game in enumerate(games.tolist()):
            if game not in self._agents:
                self._agents[game] = self._factory()
            agent = self._agents[game]
            if first[row] and hasattr(agent, "reset"):
                agent.reset()
            action = np.ravel(getattr(agent, "act", agent)(observations[row, : self._observed].astype(float)))
            if len(action) not in (ACTIONS - 1, ACTIONS):
                raise JobError(f"the player {self._name} answered {action}; it must return 3 or 4 numbers")
            actions[row, : len(action)] = action
        return actions
