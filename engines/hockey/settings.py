"""The settings of a hockey run, the same for every engine."""

from __future__ import annotations

from typing import Literal

from engines.settings import MAX_SEED, Table, setting

Backend = Literal["fast", "official"]
ModeName = Literal["NORMAL", "TRAIN_SHOOTING", "TRAIN_DEFENSE"]
MAX_HELD_STEPS = 16


class Rink(Table):
    backend: Backend = setting("fast", "Our simulator, or the hockey package")
    mode: ModeName = setting("NORMAL", "How games start")
    keep_mode: bool = setting(True, "Rackets catch and shoot the puck: 18 observations, not 16")
    opponent: str = setting("mixed", "weak, strong, mixed, self, or any other player", tunable=True)
    num_envs: int = setting(64, "Games that are played at once", 1, 65_536, tunable=True)
    action_repeat: int = setting(1, "Steps that each action is held for", 1, MAX_HELD_STEPS, tunable=True)
    lookahead: int = setting(
        0,
        "Once trained, try each pair of moves for this many steps; 0 is off",
        0,
        MAX_HELD_STEPS,
        tunable=True,
    )
    derived_inputs: bool = setting(False, "Also show where shots would land and the like", tunable=True)
    pbrs_scale: float = setting(0.3, "Weight of the shaping potential", 0, 10, search=(0.0, 1.0))
    pbrs_velocity: float = setting(0.5, "Weight in it of puck velocity beside distance", 0, 10, tunable=True)
    closeness_scale: float = setting(0.0, "Weight of the game's own closeness reward", 0, 10, tunable=True)


class SelfPlay(Table):
    start_episode: int = setting(1000, "Until this episode, only the bots are played", 0, tunable=True)
    interval: int = setting(500, "Episodes between snapshots", 1, tunable=True)
    pool_size: int = setting(25, "Snapshots that are kept", 1, 1000, tunable=True)
    keep: Literal["newest", "spread"] = setting(
        "newest", "Which they are: the newest, or some from the whole run", tunable=True
    )
    players: str | list[str] = setting([], "Other players that stay in the pool, such as exploiters")
    mirror: bool = setting(False, "In half of the games, meet the opponent's mirror image", tunable=True)
    weak_ratio: float = setting(0.3, "Share of games against the two bots", 0, 1, tunable=True)
    pfsp: Literal["variance", "hard", "uniform"] = setting(
        "variance", "Favour snapshots that are an even match, those that win, or none", tunable=True
    )


class HockeyEvaluation(Table):
    interval: int = setting(500_000, "Steps between evaluations", 1)
    episodes: int = setting(200, "Games in each of them", 1, 1_000_000)
    final_episodes: int = setting(1000, "Games behind the run's score", 1, 1_000_000)
    seed: int = setting(1_000_003, "Seeds evaluations in training; the score uses the next", 0, MAX_SEED - 1)
    opponent: str | list[str] = setting(
        "mixed", "weak, strong, mixed (half each), self, any other player, or a panel of them"
    )
    action_repeat: int | None = setting(None, "In place of the player's own", 1, MAX_HELD_STEPS)
    lookahead: int | None = setting(None, "In place of the player's own", 0, MAX_HELD_STEPS)
    backend: Backend = setting("fast", "The game that scores are taken in")
    alternate: bool = setting(True, "Change sides from game to game, in NORMAL mode")
    also_official: bool = setting(True, "Where the hockey package is installed, score the run in it too")
