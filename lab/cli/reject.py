"""`lab reject`."""

from __future__ import annotations

from lab.cli import common
from lab.cli.common import Json
from lab.cli.workspace_flag import current_workspace
from lab.errors import LabError
from lab.scheduling import control
from lab.store import inbox


def reject(*reason: str, as_json: Json = False) -> None:
    """Turn down the proposal in the inbox. The next briefing says so, and why.

    Parameters
    ----------
    reason
        Why, for whoever proposes next.
    """
    workspace = current_workspace()
    text = inbox.staged_text(workspace)
    if not text:
        remedy = "for one that a campaign asks about, use `lab campaign reject --why TEXT`"
        raise LabError(f"there is no proposal in {workspace.inbox}; {remedy}")
    control.prepare(workspace)
    kept = inbox.reject(workspace, text, " ".join(reason))
    document = {"kept": str(kept), "reason": " ".join(reason).strip() or None}
    common.print_result(document, f"rejected, and kept as {kept}", as_json)
