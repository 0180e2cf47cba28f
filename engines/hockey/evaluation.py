"""Scores a hockey player."""

from __future__ import annotations

import importlib
from dataclasses import replace
from typing import Any

import numpy as np

from engines.envs.hockey.rules import Mode
from engines.hockey import ratings
from engines.hockey.matches import MatchSettings, play, record_of
from engines.hockey.opponents import OUTCOMES
from engines.hockey.player_names import BOTS, RATING, SELF, SELF_RATING, opponents_in, short_name
from engines.hockey.players import Player, load_player
from engines.hockey.selfplay import PastSelves
from engines.runtime import Job, seed_everything
from engines.scores import by_episode, summarise


def match_settings_for(config: dict[str, Any], player: Player) -> MatchSettings:
    """A player that was trained without keep mode is evaluated without it."""
    keep_mode = config["env"]["keep_mode"] and player.keep_mode is not False
    return MatchSettings(
        config["eval"]["backend"], Mode[config["env"]["mode"]], keep_mode, config["eval"]["alternate"]
    )


def player_for(config: dict[str, Any], name: str) -> Player:
    """The player that is scored or watched."""
    return load_player(name, config["eval"]["action_repeat"], config["eval"]["lookahead"])


def opponents_for(config: dict[str, Any]) -> dict[str, Player | None]:
    """None stands for the player itself."""
    names = opponents_in(config["eval"]["opponent"])
    return {name: None if name == SELF else load_player(name) for name in names}


def score(job: Job, player: Player, seed: int, episodes: int, backend: str | None = None) -> dict[str, Any]:
    match_settings, opponent = match_settings_for(job.config, player), job.config["eval"]["opponent"]
    match_settings = replace(match_settings, backend=backend or match_settings.backend)
    opponents, is_panel = opponents_for(job.config), isinstance(opponent, list)
    if is_panel:
        # As many against each, in an order that does not depend on how the panel was written.
        opponents = dict(sorted(opponents.items(), key=lambda item: short_name(item[0])))
        episodes += -episodes % len(opponents)
    by_opponent = {
        name: play(
            player,
            other or player,
            match_settings,
            games,
            seed * max(len(BOTS), len(opponents)) + index,
            job.beat_or_abandon,
        )
        for index, (name, other) in enumerate(opponents.items())
        if (games := len(range(index, episodes, len(opponents))))
    }
    results = np.concatenate(list(by_opponent.values()))
    samples = {
        name: (results["winner"] == winner).astype(float).tolist() for name, winner in OUTCOMES.items()
    }
    samples |= {"mean_reward": results["reward"].tolist(), "episode_length": results["steps"].tolist()}
    if len(opponents) > 1:
        samples |= {
            f"{short_name(name)}/{rate}": (played["winner"] == OUTCOMES[rate]).astype(float).tolist()
            for name, played in by_opponent.items()
            for rate in (("win_rate", "loss_rate") if is_panel else ("win_rate",))
        }
    document = summarise(samples, episodes)
    if is_panel:
        rating, interval = ratings.against_panel(np.array([*map(record_of, by_opponent.values())]), seed)
        document["metrics"] = {RATING: rating, **document["metrics"]}
        document["intervals"][RATING] = interval
    details = {
        "opponent": [short_name(name) for name, played in by_opponent.items() for _ in played],
        "side": (results["side"] + 1).tolist(),
        "result": [("loss", "draw", "win")[winner + 1] for winner in results["winner"].tolist()],
        "reward": samples["mean_reward"],
        "steps": samples["episode_length"],
    }
    metadata = {
        "opponent": ", ".join(map(short_name, opponents)) if is_panel else short_name(opponent),
        "backend": match_settings.backend,
        "keep_mode": match_settings.keep_mode,
    }
    return document | metadata | by_episode(details, job.arguments.get("verbose", False))


def score_in_training(job: Job, past: PastSelves | None) -> dict[str, float]:
    """The metrics of the checkpoint that the job has just saved."""
    config, saved = job.config, job.checkpoints.last
    assert saved
    seed, episodes = config["eval"]["seed"], config["eval"]["episodes"]
    player = player_for(config, str(saved.path))
    metrics: dict[str, float] = score(job, player, seed, episodes)["metrics"]
    if past:
        metrics[SELF_RATING] = past.rate(
            match_settings_for(config, player), episodes, seed, job.beat_or_abandon
        )
    return metrics


def evaluate(job: Job) -> dict[str, Any]:
    """The `evaluate` job of every engine that plays hockey."""
    arguments, settings = job.arguments, job.config["eval"]
    player, seed, episodes = (
        player_for(job.config, arguments["checkpoint"]),
        arguments["seed"],
        arguments["episodes"],
    )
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
