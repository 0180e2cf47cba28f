"""Scores a hockey player."""

from __future__ import annotations

import importlib
from dataclasses import replace
from typing import Any

import numpy as np

from engines.common.interfaces import Policy
from engines.envs.hockey.rules import Mode
from engines.hockey.matches import MatchSettings, play
from engines.hockey.opponents import OUTCOMES
from engines.hockey.player_names import BOTS, MIXED, short_name
from engines.hockey.players import Player, load_player, trained
from engines.runtime import Job, seed_everything
from engines.scores import by_episode, summarise


def match_settings_for(config: dict[str, Any], player: Player) -> MatchSettings:
    """A player that was trained without keep mode is evaluated without it."""
    keep_mode = config["env"]["keep_mode"] and player.keep_mode is not False
    return MatchSettings(
        config["eval"]["backend"], Mode[config["env"]["mode"]], keep_mode, config["eval"]["alternate"]
    )


def score(job: Job, player: Player, seed: int, episodes: int, backend: str | None = None) -> dict[str, Any]:
    match_settings, opponent = match_settings_for(job.config, player), job.config["eval"]["opponent"]
    match_settings = replace(match_settings, backend=backend or match_settings.backend)
    games_per_opponent = (
        zip(BOTS, (episodes - episodes // 2, episodes // 2), strict=True)
        if opponent == MIXED
        else [(opponent, episodes)]
    )
    by_opponent = {
        name: play(player, load_player(name), match_settings, games, seed * len(BOTS) + index, job.beat)
        for index, (name, games) in enumerate(games_per_opponent)
        if games
    }
    results = np.concatenate(list(by_opponent.values()))
    samples = {
        name: (results["winner"] == winner).astype(float).tolist() for name, winner in OUTCOMES.items()
    }
    samples |= {"mean_reward": results["reward"].tolist(), "episode_length": results["steps"].tolist()}
    if opponent == MIXED:
        samples |= {
            f"{name}/win_rate": (played["winner"] == 1).astype(float).tolist()
            for name, played in by_opponent.items()
        }
    details = {
        "opponent": [short_name(name) for name, played in by_opponent.items() for _ in played],
        "side": (results["side"] + 1).tolist(),
        "result": [("loss", "draw", "win")[winner + 1] for winner in results["winner"].tolist()],
        "reward": samples["mean_reward"],
        "steps": samples["episode_length"],
    }
    metadata = {
        "opponent": short_name(opponent),
        "backend": match_settings.backend,
        "keep_mode": match_settings.keep_mode,
    }
    return summarise(samples, episodes) | metadata | by_episode(details, job.arguments.get("verbose", False))


def score_policy(job: Job, policy: Policy, seed: int, episodes: int) -> dict[str, Any]:
    """For the network that the job is training."""
    return score(job, trained(lambda: policy, job.config["env"]), seed, episodes)


def evaluate(job: Job) -> dict[str, Any]:
    """The `evaluate` job of every engine that plays hockey."""
    arguments, settings = job.arguments, job.config["eval"]
    player, seed, episodes = load_player(arguments["checkpoint"]), arguments["seed"], arguments["episodes"]
    seed_everything(seed)
    document = score(job, player, seed, episodes)
    if settings["also_official"] and settings["backend"] != "official" and not arguments.get("on_request"):
        try:
            importlib.import_module("hockey.hockey_env")
            document["also"] = [score(job, player, seed, episodes, "official")]
        except Exception as error:  # a failure of this extra evaluation must not lose the main score
            if not (isinstance(error, ModuleNotFoundError) and str(error.name).startswith("hockey")):
                print(f"not scored in the official game: {type(error).__name__}: {error}")
    return document
