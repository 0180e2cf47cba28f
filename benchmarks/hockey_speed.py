"""The simulator against the official game, and TD3 against Stable-Baselines3's, each on one core.

The `hockey` package must be importable.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import gymnasium
import hockey.hockey_env as official
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger

from engines.envs.hockey import Mode
from engines.envs.hockey.bots import Bots
from engines.envs.hockey.games import FastGames
from engines.hockey.settings import Rink
from engines.hockey.training_env import HockeyEnvBatch
from engines.td3 import settings
from engines.td3.learner import Td3

PAIRS, SECONDS, GAMES, UPDATES = 5, 1.5, 1024, 10
Work = Callable[[], int]


def rate(work: Work) -> float:
    done, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < SECONDS:
        done += work()
    return done / elapsed


def compare(name: str, ours: Work, theirs: Work) -> None:
    ours(), theirs()
    pairs = [(rate(ours), rate(theirs)) for _ in range(PAIRS)]
    ratios, rates = [own / peer for own, peer in pairs], np.median(pairs, axis=0)
    print(
        f"{name}: {rates[0]:,.0f} against {rates[1]:,.0f} a second, "
        f"{statistics.median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})",
        flush=True,
    )


def our_game() -> Work:
    games, everyone = FastGames(GAMES, Mode.NORMAL, True, 0), np.arange(GAMES)
    bots, actions = (Bots("strong", GAMES, 1), Bots("weak", GAMES, 2)), np.zeros((GAMES, 2, 4), np.float32)
    servers = everyone % 2
    games.reset(everyone, servers)

    def step() -> int:
        for side, bot in enumerate(bots):
            actions[:, side] = bot.act(games.observations[:, side], everyone, games.over)
        games.step(actions)
        ended = np.flatnonzero(games.over)
        servers[ended] ^= 1
        games.reset(ended, servers[ended])
        return GAMES

    return step


def official_game() -> Work:
    env, bots = official.HockeyEnv(), (official.BasicOpponent(weak=False), official.BasicOpponent(weak=True))

    def game() -> int:
        (seen, _), over = env.reset(), False
        while not over:
            seen, _, over, _, _ = env.step(np.hstack([bots[0].act(seen), bots[1].act(env.obs_agent_two())]))
        return env.time

    return game


def our_updates(hidden: int) -> Work:
    tables = {
        "train": settings.Train(),
        "actor": settings.Actor(hidden_size=hidden),
        "critic": settings.Critic(hidden_size=hidden),
    }
    envs = HockeyEnvBatch(Rink().model_dump(), 0.99, 0)
    td3 = Td3({name: table.model_dump() for name, table in tables.items()}, envs, "cpu")
    while len(td3.replay) < 2000:
        td3.remember(envs.step(td3.explore(envs.inputs, envs.first)))

    def update() -> int:
        for _ in range(UPDATES):
            td3.update(td3.replay.sample(256))
        return UPDATES

    return update


def their_updates(hidden: int) -> Work:
    options = {"learning_starts": 2000, "policy_kwargs": {"net_arch": [hidden, hidden]}, "device": "cpu"}
    td3 = stable_baselines3.TD3("MlpPolicy", gymnasium.make("lab/Hockey-v0"), **options).learn(2000)
    td3.set_logger(Logger(None, []))

    def update() -> int:
        td3.train(UPDATES, 256)
        return UPDATES

    return update


if __name__ == "__main__":
    torch.set_num_threads(1)
    compare("game steps with both bots", our_game(), official_game())
    for size in (128, 256):
        compare(f"TD3 updates, 2x{size}, batch 256", our_updates(size), their_updates(size))
