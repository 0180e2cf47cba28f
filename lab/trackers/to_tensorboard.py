"""A run as TensorBoard event files, in `tensorboard/` of its folder."""

from __future__ import annotations

import struct
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from engines.runtime import TRACKER_EVENTS_SUFFIX
from engines.util.files import to_json
from lab.store.run import Run


class Sink:
    def __init__(self, run: Run) -> None:
        folder = run.dir / "tensorboard"
        is_first = not any(folder.glob(f"*{TRACKER_EVENTS_SUFFIX}"))
        self._writer = EventFileWriter(str(folder), 1000, filename_suffix=TRACKER_EVENTS_SUFFIX)
        self._began = datetime.fromisoformat(run.started_at or run.created_at).timestamp()
        self._step = run.progress.steps
        if is_first:
            self._add(text_pb("config", f"```json\n{to_json(run.config(), indent=2)}\n```"), 0)

    def rows(self, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            self._step, elapsed = row.pop("step"), row.pop("time", 0.0)
            self._add(_scalars(row), self._step, self._began + elapsed)
        self._writer.flush()

    def gif(self, path: Path) -> None:
        data = path.read_bytes()
        width, height = struct.unpack_from("<HH", data.ljust(10), 6)
        image = Summary.Image(width=width, height=height, colorspace=3, encoded_image_string=data)
        self._add(Summary(value=[Summary.Value(tag=f"gif/{path.stem}", image=image)]), self._step)

    def outcome(self, run: Run) -> None:
        if run.eval:
            self._add(
                _scalars({f"final/{name}": value for name, value in run.eval["metrics"].items()}),
                run.progress.steps,
            )

    def close(self, run: Run) -> None:
        self._writer.close()

    def _add(self, summary: Summary, step: int, at: float | None = None) -> None:
        self._writer.add_event(Event(wall_time=at or time.time(), step=int(step), summary=summary))


def _scalars(values: dict[str, Any]) -> Summary:
    known = {name: float(value) for name, value in values.items() if value is not None}
    return Summary(value=[Summary.Value(tag=name, simple_value=value) for name, value in known.items()])
