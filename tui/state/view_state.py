"""What the cockpit shows at one moment: the workspace, and which runs are selected and marked."""

from __future__ import annotations

from dataclasses import dataclass

from lab.store.run import Run
from lab.store.run_index import Entry
from tui.state.metrics_store import MetricsStore
from tui.state.workspace_watcher import Snapshot


@dataclass(frozen=True)
class ViewState:
    snapshot: Snapshot
    run: Run | None
    """The run under the cursor. For a row of several, the one that stands for them."""
    selected: list[Entry]
    """All the runs of that row."""
    marked: list[Entry]
    """Without those that the filter hides."""
    shown: list[Entry]
    """The runs that pass the filter, oldest first."""
    metrics: MetricsStore
