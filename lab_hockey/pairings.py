"""A league's table of pairings, in the terminal and as a figure."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rich.style import Style
from rich.table import Table
from rich.text import Text

from lab import formatting

Entrant = dict[str, Any]
# Orange to blue, which the colour-blind can tell apart. Black text can be read on all of it.
LOST, EVEN, WON = (240, 150, 60), (245, 245, 245), (90, 165, 225)

record = "{wins}-{draws}-{losses}".format_map


def rows(players: list[Entrant]) -> list[list[str]]:
    lines = [["", "player", "rating", "won-drew-lost", *(f"v {place + 1}" for place in range(len(players)))]]
    for place, player in enumerate(players, 1):
        rating = "{:.0f} [{:.0f}, {:.0f}]".format(player["rating"], *player["interval"])
        against = ("" if other is player else record(player["against"][other["player"]]) for other in players)
        lines.append([str(place), formatting.one_line(player["player"]), rating, record(player), *against])
    return lines


def shade(player: Entrant, other: Entrant) -> str | None:
    """A colour for how one fared against the other."""
    if not (result := player["against"].get(other["player"])):
        return None
    lead = (result["wins"] - result["losses"]) / sum(result.values())
    parts = zip(EVEN, WON if lead > 0 else LOST, strict=True)
    return "#" + "".join(f"{round(even + abs(lead) * (end - even)):02x}" for even, end in parts)


def shaded(players: list[Entrant]) -> Table:
    heading, *lines = rows(players)
    table = Table(box=None, pad_edge=False)
    for title in heading:
        table.add_column(title, overflow="fold")
    for player, line in zip(players, lines, strict=True):
        cells = [Text(cell) for cell in line]
        for cell, other in zip(cells[-len(players) :], players, strict=True):
            if colour := shade(player, other):
                cell.style = Style(color="#000000", bgcolor=colour)
        table.add_row(*cells)
    return table


def save(path: Path, players: list[Entrant], title: str) -> None:
    # Matplotlib is slow to load, and `lab --help` loads this module.
    from matplotlib.patches import Rectangle

    from lab.analysis import figures

    count, (_, *lines) = len(players), rows(players)
    with figures.drawing(path, (3.5 + 1.1 * count, 1.2 + 0.5 * count)) as figure:
        axes = figure.add_subplot(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5), frame_on=False)
        for row, (player, line) in enumerate(zip(players, lines, strict=True)):
            for column, (other, cell) in enumerate(zip(players, line[-count:], strict=True)):
                if colour := shade(player, other):
                    axes.add_patch(Rectangle((column - 0.48, row - 0.46), 0.96, 0.92, color=colour))
                    axes.text(column, row, cell, ha="center", va="center")
        axes.set_yticks(range(count), [f"{place}. {name}\n{rating}" for place, name, rating, *_ in lines])
        axes.set_xticks(range(count), [f"v {place}" for place, *_ in lines])
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.grid(visible=False)
        axes.set_xlabel("won-drew-lost, by the player of each row")
        figure.suptitle(title, fontsize="medium")
