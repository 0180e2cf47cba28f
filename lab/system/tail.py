"""Reading files that grow, and may be truncated or replaced meanwhile."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

CHUNK = 1 << 20


class Tail:
    """Follows a path rather than a descriptor. `restarts` counts the times the file began anew."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        self.restarts = 0
        self._inode: int | None = None
        self._last_bytes = b""
        self._partial = b""

    def read(self, limit: int = CHUNK) -> bytes:
        try:
            with self.path.open("rb", buffering=0) as file:
                inode = os.fstat(file.fileno()).st_ino
                # A file that was truncated and has grown back shows only in its contents.
                seen = os.pread(file.fileno(), len(self._last_bytes), self.offset - len(self._last_bytes))
                if self._inode not in (None, inode) or seen != self._last_bytes:
                    self.offset, self._last_bytes, self._partial = 0, b"", b""
                    self.restarts += 1
                self._inode = inode
                data = os.pread(file.fileno(), limit, self.offset)
        except OSError:
            return b""
        self.offset += len(data)
        self._last_bytes = (self._last_bytes + data[-64:])[-64:]
        return data

    def skip_to(self, offset: int) -> None:
        self.offset, self._last_bytes, self._partial = max(0, offset - 64), b"", b""
        self.read(offset - self.offset)

    def lines(self, limit: int = CHUNK) -> list[bytes]:
        """The lines completed since the last call."""
        data = self.read(limit)
        *lines, partial = (self._partial + data).split(b"\n")
        self._partial = partial[-CHUNK:]
        return lines

    def unfinished_line(self) -> bytes:
        return self._partial

    def rows(self, limit: int = CHUNK) -> list[dict[str, Any]]:
        """New JSON objects, one per line. Truncated and non-JSON lines are skipped."""
        lines = self.lines(limit)
        try:
            rows = json.loads(b"[" + b",".join(lines) + b"]")
        except ValueError:
            rows = [_row(line) for line in lines]
        return [row for row in rows if isinstance(row, dict)]

    @property
    def behind(self) -> bool:
        try:
            return self.path.stat().st_size > self.offset
        except OSError:
            return False


def _row(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None
