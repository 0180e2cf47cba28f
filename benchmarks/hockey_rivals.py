"""Plays a hockey player against others in the official game, on alternating sides.

    python benchmarks/hockey_rivals.py WORKSPACE hockey_champion:1 weak=1000 strong=1000 rivals:sac=1000

The player is a run of the workspace, or BASELINE:SEED, which is trained first unless the workspace holds it.
A rival is any player that `lab eval` takes, and its number of games. The `hockey` package must be importable.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from common import lab
from hockey_learning import seconds_taken, trained

OUTCOMES = ("win_rate", "draw_rate", "loss_rate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("player")
    parser.add_argument("rivals", nargs="+", metavar="RIVAL=GAMES")
    parser.add_argument("--lookahead", type=int, help="in place of the player's own")
    arguments = parser.parse_args()
    os.environ["LAB_WORKSPACE"] = str(arguments.workspace.resolve())
    run = trained(arguments.player) if ":" in arguments.player else lab("show", arguments.player)
    print(f"{run['name']}: {run['steps']:,} steps, {seconds_taken(run) / 60:.1f} min from launch to score")
    for rival, _, games in (given.rpartition("=") for given in arguments.rivals):
        sets = {"eval.opponent": rival, "eval.backend": "official", "eval.lookahead": arguments.lookahead}
        flags = [f"--set={name}={value}" for name, value in sets.items() if value is not None]
        result = lab("eval", run["run_id"], "--episodes", games, "--seed", 7, *flags)
        won, drew, lost = (round(result["metrics"][rate] * result["episodes"]) for rate in OUTCOMES)
        low, high = result["intervals"]["win_rate"]
        print(f"  v {rival}: won {won} [{low:.1%}, {high:.1%}], drew {drew}, lost {lost}", flush=True)


if __name__ == "__main__":
    main()
