"""What the cockpit shows at one moment: the workspace, and which runs are selected and marked."""

from __future__ import annotations

from dataclasses import dataclass

from lab.store.run import Run
from tui.state.metrics_store import MetricsStore
from tui.state.workspace_watcher import Snapshot


@dataclass(frozen=True)
class ViewState:
    snapshot: Snapshot
    run: Run | None
    marked: list[Run]
    metrics: MetricsStore
