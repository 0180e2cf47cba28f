"""`lab league`."""

from __future__ import annotations

from typing import Any, Literal

from engines.hockey import spec as hockey
from engines.hockey.player_names import PLAYERS
from lab import formatting
from lab.analysis.evaluate import fresh_seed
from lab.cli import common
from lab.cli.common import Count, Json
from lab.cli.evaluate import Seed
from lab.errors import LabError
from lab.execution.one_off_job import OneOffJob
from lab_hockey.players import Player, find_player


def league(
    *players: Player,
    games: Count = 200,
    seed: Seed = None,
    backend: Literal["fast", "official"] = "fast",
    as_json: Json = False,
) -> None:
    """Play a round robin of hockey, and rate the players.

    Parameters
    ----------
    players
        Runs, checkpoints, `weak`, `strong`, `random` or `module:factory`.
    games
        For each pair. Sides and serves alternate.
    backend
        Our simulator, or the hockey package.
    """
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
    common.print_result(result, f"{heading}\n{_standings(result['players'])}", as_json)


def _standings(players: list[dict[str, Any]]) -> str:
    record = "{wins}-{draws}-{losses}".format_map
    rows = [
        ["", "player", "rating", "won-drew-lost", *(f"v {place}" for place in range(1, len(players) + 1))]
    ]
    for place, player in enumerate(players, 1):
        rating = "{:.0f} [{:.0f}, {:.0f}]".format(player["rating"], *player["interval"])
        against = ("" if other is player else record(player["against"][other["player"]]) for other in players)
        rows.append([str(place), player["player"], rating, record(player), *against])
    return formatting.table(rows)
