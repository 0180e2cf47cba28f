"""`lab league`."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from rich.console import Console
from rich.text import Text

from engines.hockey import spec as hockey
from engines.hockey.player_names import PLAYERS
from lab import formatting
from lab.analysis.evaluate import fresh_seed
from lab.cli import common
from lab.cli.common import Count, Json
from lab.cli.evaluate import Seed
from lab.errors import LabError
from lab.execution.one_off_job import OneOffJob
from lab_hockey import pairings
from lab_hockey.players import Player, find_player


def league(
    *players: Player,
    games: Count = 200,
    seed: Seed = None,
    backend: Literal["fast", "official"] = "fast",
    plot: Path | None = None,
    as_json: Json = False,
) -> None:
    """Play a round robin of hockey, and rate the players.

    For example:

        lab league best weak strong

    Parameters
    ----------
    players
        Runs, checkpoints, `weak`, `strong`, `random` or `module:factory`.
    games
        For each pair. Sides and serves alternate.
    backend
        Our simulator, or the hockey package.
    plot
        Also draw the table of pairings in this .png, .pdf or .svg file.
    """
    plot = plot and common.figure_path(plot)
    if len(set(players)) < 2:
        raise LabError(f"name two players or more, as in `lab league latest weak strong`; {PLAYERS}")
    if backend == "official" and not hockey.has_official():
        raise LabError(
            f"the hockey package is not installed; leave out --backend, or {hockey.INSTALL_OFFICIAL}"
        )
    entrants = {player: find_player(player) for player in players}
    arguments = {"players": entrants, "games": games, "seed": fresh_seed(seed), "backend": backend}
    result = OneOffJob(hockey.JOBS, "league", arguments).run("the league")
    heading = (
        f"{games} games a pair, seed {result['seed']}, backend {backend}; Elo ratings with 95% intervals"
    )
    if as_json or not common.on_terminal():
        common.print_result(
            result, f"{heading}\n{formatting.table(pairings.rows(result['players']))}", as_json
        )
    else:
        Console().print(Text(heading), pairings.shaded(result["players"]))
    if plot:
        pairings.save(plot, result["players"], heading)
        common.say(f"wrote {plot}", as_json)
