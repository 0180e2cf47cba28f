"""`lab note` and `lab labbook`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from lab import formatting
from lab.cli import common, completers
from lab.cli.common import Json
from lab.cli.workspace_flag import current_workspace
from lab.errors import LabError
from lab.lifecycle import labelling
from lab.parsing.text import decode_argument
from lab.query.selection import select
from lab.scheduling import control
from lab.store import labbook


def note(
    *text: Annotated[str, Parameter(allow_leading_hyphen=True)],
    run: Annotated[list[str] | None, Parameter(completer=completers.runs)] = None,
    as_json: Json = False,
) -> None:
    """Add a note to the labbook.

    For example:

        lab note "lower entropy helps" --run best

    Parameters
    ----------
    text
        The note. Lines after the first become the entry's details.
    run
        Attach it to this run too, or to a group's runs; repeat for more.
    """
    written = decode_argument(" ".join(text))
    if not formatting.one_line(written):
        raise LabError('the note is empty; write it in quotes, as in lab note "lower entropy helps"')
    workspace = current_workspace()
    run_ids = [entry.id for entry in select(control.open_catalog(workspace), run)] if run else []
    control.prepare(workspace)
    entry = labelling.add_note(workspace, written, run_ids)
    common.print_result(asdict(entry), entry.line().rstrip(), as_json)


def labbook_(*, last: int | None = None, as_json: Json = False) -> None:
    """Print the labbook: a line for each run, and your notes.

    For example:

        lab labbook --last 10

    Parameters
    ----------
    last
        Only this many of the newest entries.
    """
    workspace = current_workspace()
    control.open_catalog(workspace)  # which records lost runs, and finds those of other branches
    entries = labbook.read(workspace)
    entries = entries if last is None else entries[max(0, len(entries) - last) :]
    text = "".join(entry.line() for entry in entries).rstrip() or "the labbook is empty"
    common.print_result([asdict(entry) for entry in entries], text, as_json)
