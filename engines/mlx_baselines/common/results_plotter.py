"""Learning curves from monitor files."""

from __future__ import annotations

from typing import Any

import numpy as np

from engines.mlx_baselines.common.monitor import load_results
from engines.mlx_baselines.common.refusals import absent

__all__ = ["X_EPISODES", "X_TIMESTEPS", "X_WALLTIME", "load_results", "ts2xy"]

X_TIMESTEPS, X_EPISODES, X_WALLTIME = "timesteps", "episodes", "walltime_hrs"

__getattr__ = absent(
    __name__, plot_results="plot the two arrays from ts2xy(load_results(folder), 'timesteps')"
)


def ts2xy(data_frame: Any, x_axis: str) -> tuple[Any, Any]:
    """Where each episode falls on an axis, and its return."""
    returns, lengths, seconds = (np.asarray(data_frame[column]) for column in "rlt")
    axes = {X_TIMESTEPS: lengths.cumsum(), X_EPISODES: np.arange(len(returns)), X_WALLTIME: seconds / 3600}
    if x_axis not in axes:
        raise ValueError(f"x_axis is {x_axis!r}; use one of {', '.join(axes)}")
    return axes[x_axis], returns
