"""Scores a hockey player."""

from __future__ import annotations

import importlib
from dataclasses import replace
from typing import Any

import numpy as np

from engines.common.interfaces import Policy
from engines.envs.hockey.rules import Mode
from engines.hockey.matches import Terms, play
from engines.hockey.opponents import OUTCOMES
from engines.hockey.player_names import BOTS, MIXED, short_name
from engines.hockey.players import Player, load_player, trained
from engines.runtime import Job, seed_everything
from engines.scores import by_episode, summarise


def terms_for(config: dict[str, Any], player: Player) -> Terms:
    """A player that has never seen possession plays without it."""
    keep_mode = config["env"]["keep_mode"] and player.keep_mode is not False
    return Terms(
        config["eval"]["backend"], Mode[config["env"]["mode"]], keep_mode, config["eval"]["alternate"]
    )


def score(job: Job, player: Player, seed: int, episodes: int, backend: str | None = None) -> dict[str, Any]:
    terms, opponent = terms_for(job.config, player), job.config["eval"]["opponent"]
    terms = replace(terms, backend=backend or terms.backend)
    shares = (
        zip(BOTS, (episodes - episodes // 2, episodes // 2), strict=True)
        if opponent == MIXED
        else [(opponent, episodes)]
    )
    by_rival = {
        name: play(player, load_player(name), terms, games, seed * len(BOTS) + place, job.beat)
        for place, (name, games) in enumerate(shares)
        if games
    }
    results = np.concatenate(list(by_rival.values()))
    samples = {
        name: (results["winner"] == winner).astype(float).tolist() for name, winner in OUTCOMES.items()
    }
    samples |= {"mean_reward": results["reward"].tolist(), "episode_length": results["steps"].tolist()}
    if opponent == MIXED:
        samples |= {
            f"{name}/win_rate": (own["winner"] == 1).astype(float).tolist() for name, own in by_rival.items()
        }
    details = {
        "opponent": [short_name(name) for name, own in by_rival.items() for _ in own],
        "side": (results["side"] + 1).tolist(),
        "result": [("loss", "draw", "win")[winner + 1] for winner in results["winner"].tolist()],
        "reward": samples["mean_reward"],
        "steps": samples["episode_length"],
    }
    about = {"opponent": short_name(opponent), "backend": terms.backend, "keep_mode": terms.keep_mode}
    return summarise(samples, episodes) | about | by_episode(details, job.arguments.get("verbose", False))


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
        except Exception as error:  # a second opinion must not cost the run its score
            if not (isinstance(error, ModuleNotFoundError) and str(error.name).startswith("hockey")):
                print(f"not scored in the official game: {type(error).__name__}: {error}")
    return document
