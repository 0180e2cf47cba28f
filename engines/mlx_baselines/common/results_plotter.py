"""Learning curves from monitor files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from engines.mlx_baselines.common.monitor import load_results

__all__ = ["X_EPISODES", "X_TIMESTEPS", "X_WALLTIME", "load_results", "plot_curves", "plot_results", "ts2xy"]

X_TIMESTEPS, X_EPISODES, X_WALLTIME = "timesteps", "episodes", "walltime_hrs"

EPISODES_WINDOW = 100


def ts2xy(data_frame: Any, x_axis: str) -> tuple[Any, Any]:
    """Where each episode falls on an axis, and its return."""
    returns, lengths, seconds = (np.asarray(data_frame[column]) for column in "rlt")
    axes = {X_TIMESTEPS: lengths.cumsum(), X_EPISODES: np.arange(len(returns)), X_WALLTIME: seconds / 3600}
    if x_axis not in axes:
        raise ValueError(f"x_axis is {x_axis!r}; use one of {', '.join(axes)}")
    return axes[x_axis], returns


def plot_curves(
    xy_list: Iterable[tuple[Any, Any]], x_axis: str, title: str, figsize: tuple[int, int] = (8, 2)
) -> None:
    """Each episode's return, and their moving mean, on a new figure of pyplot's."""
    from matplotlib import pyplot

    axes = pyplot.figure(title, figsize, layout="tight").gca()
    for x, y in xy_list:
        axes.scatter(x, y, s=2)
        if len(y) >= EPISODES_WINDOW:
            axes.plot(
                x[EPISODES_WINDOW - 1 :], np.convolve(y, np.ones(EPISODES_WINDOW), "valid") / EPISODES_WINDOW
            )
    axes.set(title=title, xlabel=x_axis, ylabel="return")


def plot_results(
    dirs: Sequence[str | Path],
    num_timesteps: int | None,
    x_axis: str,
    task_name: str,
    figsize: tuple[int, int] = (8, 2),
) -> None:
    tables = [load_results(folder) for folder in dirs]
    if num_timesteps is not None:
        tables = [table[table.l.cumsum() <= num_timesteps] for table in tables]
    plot_curves([ts2xy(table, x_axis) for table in tables], x_axis, task_name, figsize)
