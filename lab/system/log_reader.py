"""A log of any size as rows, addressed by byte offset, so that nothing is indexed or held in memory."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.system.tail import Tail

BLOCK = 1 << 16
SHOWN_BYTES = 4096
# A dashboard that redraws itself sends the cursor home before each frame, and closes it with a corner.
CURSOR_HOME = re.compile(rb"\x1b\[(?:[01];[01])?H")
FRAME_END = re.compile("(?:\u256f|\u2518|\u251b)(?:\x1b\\[[0-9;]*m)* *\r?\n\n?".encode())
FRAMES_PER_ROW = 100
ERROR_WORDS = ("error", "traceback", "exception", "failed", "fatal")


@dataclass(frozen=True)
class Row:
    start: int
    end: int
    text: str
    in_frame: bool = False


class LogFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self.generation = 0
        """Counts the times that the file was truncated or replaced, after which old offsets mean nothing."""
        self._truncation_detector = Tail(path)
        self._frame: tuple[int, int] | None = None
        self._window = 0, b""
        self._no_newline_span = (0, 0)  # the longest stretch known to hold no newline

    def refresh(self) -> bool:
        """True if the file changed."""
        self._truncation_detector.read(0)
        try:
            size = self.path.stat().st_size
        except OSError:
            size = 0
        restarted = self._truncation_detector.restarts != self.generation
        if restarted:
            self.generation, self.size, self._frame, self._no_newline_span = (
                self._truncation_detector.restarts,
                0,
                None,
                (0, 0),
            )
        if restarted or size != self.size:
            self._window = 0, b""
        if size == self.size:
            return restarted
        self._truncation_detector.skip_to(size)
        start = max(0, size - 4 * BLOCK, self.size - BLOCK)
        self.size = size
        recent = self._read(start, size)
        if homes := [match.start() for match in CURSOR_HOME.finditer(recent)]:
            closed = FRAME_END.search(recent, homes[-1])
            self._frame = start + homes[-1], start + closed.end() if closed else size
        return True

    def rows_before(self, end: int, count: int) -> list[Row]:
        rows: list[Row] = []
        while end > 0 and len(rows) < count:
            start = end
            for _ in range(FRAMES_PER_ROW):
                if not (frame := self._old_frame_at(start - 1)):
                    break
                start = frame[0]
            if start == end:
                start = self.line_start(end - 1)
                rows.append(self._row(start, end))
            else:
                rows.append(self._folded(start, end))
            end = start
        return rows[::-1]

    def row_from(self, start: int) -> Row | None:
        if start >= self.size:
            return None
        end = start
        for _ in range(FRAMES_PER_ROW):
            if not (frame := self._old_frame_at(end)):
                break
            end = frame[1]
        return self._folded(start, end) if end > start else self._row(start, self.line_end(start))

    def _folded(self, start: int, end: int) -> Row:
        return Row(start, end, "\x1b[2m(earlier frames of the dashboard)\x1b[0m")

    def _old_frame_at(self, offset: int) -> tuple[int, int] | None:
        """The span of the superseded frame that holds this byte, if one does."""
        if self._frame is None or not 0 <= offset < self._frame[0]:
            return None
        base = max(0, offset - BLOCK // 4)
        around = self._read(base, offset + BLOCK // 4)
        homes = [match.start() for match in CURSOR_HOME.finditer(around)]
        start = max((home for home in homes if home <= offset - base), default=None)
        if start is None:
            return None
        following = min((home for home in homes if home > start), default=None)
        closed = FRAME_END.search(around, start, following or len(around))
        end = closed.end() if closed else following
        return (base + start, base + end) if end and offset < base + end else None

    def _row(self, start: int, end: int) -> Row:
        data = self._read(max(start, end - SHOWN_BYTES), end).rstrip(b"\r\n")
        if b"\r" in data:
            data = data.rpartition(b"\r")[2]
        elif end - start > SHOWN_BYTES:
            data = self._read(start, start + 512) + f" ... ({end - start:,} bytes in this line)".encode()
        in_frame = self._frame is not None and self._frame[0] < end <= self._frame[1]
        return Row(start, end, data.decode(errors="replace"), in_frame)

    def line_start(self, offset: int) -> int:
        position, step = offset, 512
        while position > 0:
            if self._no_newline_span[0] < position <= self._no_newline_span[1]:
                position = self._no_newline_span[0]
                continue
            base = max(0, position - step)
            found = self._read(base, position).rfind(b"\n")
            position, step = base + found + 1, min(16 * BLOCK, step * 8)
            if found >= 0:
                break
        if offset - position > self._no_newline_span[1] - self._no_newline_span[0]:
            self._no_newline_span = position, offset
        return position

    def line_end(self, offset: int) -> int:
        position, step = offset, 512
        while data := self._read(position, min(self.size, position + step)):
            if (found := data.find(b"\n")) >= 0:
                return position + found + 1
            position, step = position + len(data), min(16 * BLOCK, step * 8)
            if self._no_newline_span[0] <= position < self._no_newline_span[1]:
                position = self._no_newline_span[1]
        return self.size

    def find(
        self, words: Sequence[str], origin: int, backwards: bool, cancelled: Callable[[], bool]
    ) -> int | None:
        """The offset of the nearest of the words, in any ASCII case, before `origin` or from it on."""
        needles = [word.encode().lower() for word in words]
        overlap, span = max(map(len, needles)) - 1, 8 * BLOCK
        starts = range(origin - span, -span, -span) if backwards else range(origin, self.size, span)
        for start in starts:
            if cancelled():
                break
            base = max(0, start)
            block = self._read(base, start + span + overlap).lower()
            limit = start + span - base
            places = [
                block.rfind(needle, 0, limit + len(needle) - 1) if backwards else block.find(needle)
                for needle in needles
            ]
            if hits := [place for place in places if place >= 0]:
                return base + (max(hits) if backwards else min(hits))
        return None

    def _read(self, start: int, end: int) -> bytes:
        """Rows are read in many small pieces, so those come from one larger read around them."""
        if end - start > BLOCK // 2:
            return self._fetch(start, end)
        base, data = self._window
        if not base <= start <= end <= base + len(data):
            base = max(0, start - BLOCK // 2)
            self._window = base, (data := self._fetch(base, base + BLOCK))
        return data[start - base : end - base]

    def _fetch(self, start: int, end: int) -> bytes:
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
        except OSError:
            return b""
        try:
            return os.pread(descriptor, max(0, end - start), start)
        finally:
            os.close(descriptor)
