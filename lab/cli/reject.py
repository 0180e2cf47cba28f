"""`lab reject`."""

from __future__ import annotations

from typing import Annotated

from cyclopts import Parameter

from lab.cli import common
from lab.cli.common import Json
from lab.cli.workspace_flag import current_workspace
from lab.errors import LabError
from lab.parsing.text import decode_argument
from lab.scheduling import control
from lab.store import inbox


def reject(*reason: Annotated[str, Parameter(allow_leading_hyphen=True)], as_json: Json = False) -> None:
    """Turn down the proposal in the inbox.

    The next briefing says so, and why.

    For example:

        lab reject "that learning rate diverged before"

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
    why = decode_argument(" ".join(reason))
    kept = inbox.reject(workspace, text, why)
    document = {"kept": str(kept), "reason": why.strip() or None}
    common.print_result(document, f"rejected, and kept as {kept}", as_json)
