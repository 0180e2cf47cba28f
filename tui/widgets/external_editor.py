"""Hands a text to the user's own editor."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from lab.errors import LabError
from lab.parsing import documents


def edited(app: App[Any], text: str, file_name: str) -> str | None:
    """None if that failed, which the user has then been told."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, file_name)
        path.write_text(text + "\n", encoding="utf-8")
        try:
            command = [*shlex.split(editor), str(path)]
            with app.suspend():
                failure = _run(command)
            if not failure:
                return documents.read_text(path)
        except (SuspendNotSupported, ValueError, LabError) as error:
            failure = str(error)
    app.notify(f"Cannot use {editor}: {failure}. Set $EDITOR.", severity="error", markup=False)
    return None


def _run(command: list[str]) -> str:
    """Returns the error, or "" on success. Raising here would leave the cockpit suspended."""
    try:
        code = subprocess.run(command).returncode
    except OSError as error:
        return str(error.strerror)
    return f"it exited with code {code}" if code else ""
