"""`lab tui`. Textual loads only once the cockpit really opens."""

from __future__ import annotations

from lab.cli import common
from lab.cli.workspace_flag import current_workspace
from lab.errors import JobFailed, LabError
from lab.store.catalog import Catalog
from lab.store.workspace import Workspace


def tui() -> None:
    """Open the cockpit.

    Quitting it leaves runs training. Inside, `?` lists the keys.

    For example:

        lab tui
    """
    if not common.on_terminal():
        raise LabError("the cockpit needs a terminal; over SSH use `ssh -t`, and in scripts `lab ls`")
    open_cockpit(current_workspace())


def open_cockpit(workspace: Workspace, run_id: str | None = None) -> None:
    import textual.constants

    # A higher frame rate cuts key latency, and costs nothing while nothing changes.
    textual.constants.MAX_FPS = 240  # type: ignore[misc]
    from tui.app import Cockpit

    workspace.check_format()
    cockpit = Cockpit(workspace, run_id)
    cockpit.run()
    if cockpit.return_code:
        raise JobFailed("the cockpit crashed, as shown above; runs go on, and `lab tui` opens it again")
    active = sum(entry.active for entry in Catalog(workspace).entries)
    if active:
        common.say(f"{active} run(s) go on; `lab tui` picks them up, and `lab stop RUN` stops one")
