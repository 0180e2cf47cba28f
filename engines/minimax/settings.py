"""The minimax engine's settings."""

from __future__ import annotations

from typing import Literal

from engines.hockey.settings import MAX_HELD_STEPS, HockeyEvaluation, ModeName
from engines.offpolicy.constants import MAX_STEPS
from engines.settings import MAX_SEED, Settings, Table, hold_steps, layer_sizes, setting, table

# Of one pass through the network, and so the games played at once. More would not fit a core's cache.
ROWS = 256


class Train(Table):
    total_timesteps: int = setting(
        6_000_000, "Steps to train for, over all games", 1, MAX_STEPS, tunable=True
    )
    seed: int = setting(42, "Seeds weights, actions and games", 0, MAX_SEED, tunable=True)
    device: Literal["auto", "cpu"] = setting("auto", "It is always the CPU")
    threads: int = setting(
        0, "2 learns beside the games; 0, or auto, does where the run has two cores", 0, 2, auto=0
    )
    hold_steps: int = hold_steps()
    report_interval: int = setting(250_000, "Steps between rows of metrics", 1)
    gamma: float = setting(0.995, "Discount per step", 0, 0.999999, search=(0.98, 0.997))
    td_lambda: float = setting(
        0.85, "Weight of later steps in a return, against the next value", 0, 1, search=(0.7, 0.95)
    )
    horizon: int = setting(32, "Steps of every game between rounds of updates", 1, 1024, tunable=True)
    learning_rate: float = setting(1.5e-3, "Of SOAP", 1e-7, 1, search=(5e-4, 5e-3), log=True)
    final_lr_scale: float = setting(0.02, "It falls to this share over the second half", 0, 1, tunable=True)
    weight_decay: float = setting(0.01, "Times the learning rate, in each update", 0, 1, tunable=True)
    batch_size: int = setting(
        1024, f"Steps in each update, a multiple of {ROWS}", ROWS, 1 << 20, tunable=True
    )
    buffer_size: int = setting(
        131_072, "Recent steps that batches are drawn from", ROWS, 1 << 26, tunable=True
    )
    replay_ratio: float = setting(2.5, "How often a step is learnt from", 0.01, 100, tunable=True)
    search_share: float = setting(
        0.105, "Share of players, those with most at stake, that try each move", 0, 1, tunable=True
    )
    idle_penalty: float = setting(
        0.003, "For each step that a slow puck is left in one's half", 0, 1, tunable=True
    )
    min_temperature: float = setting(
        5e-4, "The least value that a player gives up to explore", 1e-6, 1, tunable=True
    )
    max_temperature: float = setting(
        2e-2, "The most; each game draws from between them", 1e-6, 1, search=(3e-3, 0.1), log=True
    )
    random_shots: float = setting(
        0.003, "Chance in each step that a holder shoots regardless", 0, 1, tunable=True
    )
    kick_offs: float = setting(
        0.15, "Share of games that start as real ones do, not from anywhere", 0, 1, tunable=True
    )
    episode_steps: int = setting(100, "Steps after which a game is cut off", 1, 100_000, tunable=True)


class Value(Table):
    hidden_size: int | list[int] = layer_sizes(128)
    num_layers: int = setting(3, "Hidden layers", 1, 16)


class Game(Table):
    """Of the trained player. Training is always self-play in the simulator, deciding at every step."""

    opponent: Literal["self"] = setting("self", "The network plays both sides")
    mode: ModeName = setting("NORMAL", "How scored games start")
    keep_mode: Literal[True] = setting(True, "Rackets catch and shoot the puck")
    lookahead: int = setting(
        1, "Each pair of moves is tried for this many steps", 1, MAX_HELD_STEPS, tunable=True
    )


class Evaluation(HockeyEvaluation):
    lookahead: int | None = setting(None, "In place of the player's own", 1, MAX_HELD_STEPS)


class MinimaxSettings(Settings):
    env_name: Literal["hockey"] = setting("hockey", "The environment")
    train: Train = table(Train)
    value: Value = table(Value)
    env: Game = table(Game)
    eval: Evaluation = table(Evaluation)
