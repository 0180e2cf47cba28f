"""Placeholders in a command's arguments. Each value stays inside the one argument that names it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# Only a bare dotted name is a placeholder, so JSON and `${HOME}` pass through. `{{name}}` gives `{name}`.
PLACEHOLDER = re.compile(r"\{\{[A-Za-z_][\w.-]*\}\}|(?<!\$)\{([A-Za-z_][\w.-]*)\}")


def placeholders(arguments: list[str]) -> set[str]:
    return {name for argument in arguments for name in PLACEHOLDER.findall(argument) if name}


def fill(arguments: list[str], values: Mapping[str, Any]) -> list[str]:
    def replace(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0][1:-1]
        value = values[match[1]]
        return "" if value is None else value if isinstance(value, str) else json.dumps(value)

    return [PLACEHOLDER.sub(replace, argument) for argument in arguments]


def newest_file(folder: Path) -> Path | None:
    """A script's checkpoint: the file it wrote last, unless that is hidden or plainly unfinished."""
    written = []
    for path in folder.rglob("*"):
        try:
            if path.is_file() and not path.name.startswith(".") and path.suffix not in (".tmp", ".part"):
                written.append((path.stat().st_mtime_ns, path))
        except OSError:
            continue  # the script removed it meanwhile
    return max(written)[1] if written else None
