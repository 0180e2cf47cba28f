"""The simulator against recordings of the official game: `python benchmarks/hockey_fidelity.py FOLDER`"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np

from engines.envs.hockey import Mode, bots
from engines.envs.hockey.games import FastGames
from engines.envs.hockey.rink import PUCK

KINDS = ("free", "wall", "racket", "racket on wall", "holding", "shot", "goal")
POSITIONS, VELOCITIES = [0, 1, 2, 6, 7, 8, 12, 13], [3, 4, 5, 9, 10, 11, 14, 15]
# Player one's wins, draws and losses over 1,000 official games, in percent.
OUTCOMES = {
    ("weak", "weak"): (19.7, 60.5, 19.8),
    ("strong", "weak"): (38.9, 46.7, 14.4),
    ("strong", "strong"): (33.8, 34.9, 31.3),
    ("idle", "weak"): (2.8, 72.6, 24.6),
    ("idle", "strong"): (6.3, 68.9, 24.8),
    ("random", "weak"): (10.5, 47.9, 41.6),
}
GAMES = 20_000


def replay(recording: Any) -> FastGames:
    """Every recorded step as a game of its own, one step on."""
    games = FastGames(len(recording["obs"]), Mode(int(recording["mode"])), bool(recording["keep_mode"]), 0)
    games.set_state(recording["obs"])
    games.bodies["spin"][:, PUCK] = recording["spin"]
    games.state["touching"] = recording["touching"] @ (1, 2)
    games.state["launch"], games.state["time"] = recording["launch"], recording["step"]
    games.step(recording["action"].reshape(-1, 2, 4))
    return games


def step_agreement(recordings: list[Any]) -> dict[str, tuple[float, int]]:
    """For each kind of step, the share within tolerance and how many there are."""
    played = [replay(recording) for recording in recordings]
    recorded = {
        name: np.concatenate([one[name] for one in recordings]) for name in ("next_obs", "label", "winner")
    }
    error = abs(np.concatenate([games.observations[:, 0] for games in played]) - recorded["next_obs"])
    close = (error[:, POSITIONS].max(1) <= 0.02) & (error[:, VELOCITIES].max(1) <= 0.5)
    close = np.where(recorded["label"] == 0, error.max(1) <= 1e-3, close) & (error[:, 16:].max(1) == 0)
    close &= np.concatenate([games.winners for games in played]) == recorded["winner"]
    labelled = {kind: close[recorded["label"] == label] for label, kind in enumerate(KINDS)}
    return {kind: (float(rows.mean()), len(rows)) for kind, rows in labelled.items() if len(rows)}


def bot_errors(recordings: list[Any]) -> np.ndarray:
    errors, action = [], np.zeros(4)
    for recording in recordings:
        for side, (player, name) in enumerate(zip(recording["players"], ("obs", "obs_two"), strict=True)):
            if player < 2:
                taken = recording["action"].reshape(-1, 2, 4)[:, side]
                for seen, phase, wanted in zip(
                    recording[name], recording["phase"][:, side], taken, strict=True
                ):
                    bots.decide(seen.astype(float), bots.GAINS[("weak", "strong")[player]], phase, action)
                    errors.append(abs(action - wanted).max())
    return np.array(errors)


def outcomes(one: str, two: str, count: int = GAMES) -> list[float]:
    games, everyone = FastGames(count, Mode.NORMAL, True, 1), np.arange(count)
    games.reset(everyone, everyone % 2)
    players = {
        side: bots.Bots(name, count, side) for side, name in enumerate((one, two)) if name in bots.GAINS
    }
    actions, rng = np.zeros((count, 2, 4), np.float32), np.random.default_rng(0)
    while not games.over.all():
        if one == "random":
            actions[:, 0] = rng.uniform(-1, 1, (count, 4))
        for side, player in players.items():
            actions[:, side] = player.act(games.observations[:, side], everyone, games.over)
        games.step(actions)
    return [100 * float(np.mean(games.winners == winner)) for winner in (1, 0, -1)]


def main(folder: str) -> None:
    recordings = [dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz"))]
    errors = bot_errors(recordings)
    print(
        f"bot actions: {np.mean(errors <= 1e-3):.2%} of {len(errors)} within 1e-3, worst {errors.max():.1e}"
    )
    for kind, (share, count) in step_agreement(recordings).items():
        print(f"{kind} steps: {share:.2%} of {count}")
    for (one, two), table in OUTCOMES.items():
        ours = outcomes(one, two)
        shown, apart = "/".join(f"{rate:.1f}" for rate in ours), abs(np.subtract(ours, table)).max()
        print(f"{one} v {two}: {shown}, at most {apart:.1f} points from the official game")


if __name__ == "__main__":
    main(*sys.argv[1:])
