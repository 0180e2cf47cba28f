"""Turns what a script prints and logs into the run's metrics, with one series to a name."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from engines.command import names
from engines.command.event_files import Row
from engines.command.lines import Form, Reading
from engines.command.metrics_file import MetricsFile
from engines.command.scoring import Doubt, Notes
from engines.command.steps import ROWS, Steps
from engines.health import not_finite
from engines.runtime import LOSS_NAME, Job

SPS_SECONDS = 0.02
MAX_REMEMBERED = 10_000
ANY_ROW = 2**62


class Sighting(Struct, gc=False):
    values: dict[str, float]
    step: int | None
    """None where the line gave no step of its own."""
    order: float


@dataclass
class Series:
    """One tag of one TensorBoard writer."""

    name: str
    step: int = -1
    file: Path | None = None


class Recorder:
    def __init__(self, job: Job, written_total: int | None = None) -> None:
        self.job = job
        self.file = MetricsFile(job.run_dir)
        self.steps = Steps(job.config["train"], job.step, written_total)
        self.notes = Notes.read(job.run_dir)
        self.event_step: int | None = None
        self.nan_loss: str | None = None
        self._placeholders: set[str] = set()
        self._stop_on_nan = job.config.get("stop_on_nan")
        self._names: dict[tuple[Form, str], dict[str, str] | None] = {}
        self._sightings: dict[tuple[Form, str], Sighting] = {}
        self._first_readings: dict[str, Reading | None] = {}
        self._unread: dict[tuple[str, ...], tuple[int, Reading]] = {}
        self._writers: dict[str, dict[Path, Series]] = defaultdict(dict)
        self.span: dict[str, tuple[int, float]] = {}
        """The first and the last step, each with its time."""
        self._sps_mark = math.inf, 0.0

    @property
    def counts_events(self) -> bool:
        """Whether the run's step is that of its event files, rather than a count that it prints."""
        unit, given = self.steps.unit, self.job.config["train"]["total_timesteps"]
        if self.event_step is None:
            return False
        if unit == names.STEP or self.steps.is_a_summary:
            return self.event_step > self.steps.step
        return unit == ROWS or bool(given)

    def progress(self) -> tuple[int, int | None]:
        """The step, and the last step if that is known."""
        if self.counts_events and self.event_step is not None:
            return self.event_step, self.steps.given_total(names.STEP, self.event_step)
        return self.steps.step, self.steps.total

    def flush(self, seconds: float) -> None:
        self.file.flush()
        step, last = self.progress()[0], self.span.get("last", (0, 0.0))[0]
        if step != last or (not self.span and self.notes.forms):
            first = self.span.get("first") if step > last else None
            self.span = {"first": first or (step, seconds), "last": (step, seconds)}

    def add(self, reading: Reading, seconds: float) -> None:
        form, layout = reading.form, reading.layout
        values = reading.values() if layout.metrics and reading.numbers else {}
        if layout.doubtful and values and not self._recurs(reading, seconds):
            values = {}
        self.steps.update(reading, bool(values))
        if values:
            # Lines that are read together share a time, and their rows tell their order.
            key, step = (form, layout.key), self.steps.step if layout.counters else None
            self._sightings[key] = Sighting(values, step, seconds + self.file.rows * 1e-9)
            if key not in self._names:
                kept = {name: new for name in values if (new := self._name(name, form))}
                self._names[key] = None if all(kept.get(name) == name for name in values) else kept
            if (renamed := self._names[key]) is not None:
                values = {new: values[name] for name, new in renamed.items()}
            self._write(self.steps.step, seconds, values, form)
        if layout.unread and len(self._unread) < MAX_REMEMBERED:
            self._unread[layout.unread] = self.file.rows, reading

    def _recurs(self, reading: Reading, seconds: float) -> bool:
        """Once a line has come again with other numbers, the first is recorded too."""
        kind = reading.layout.key
        if kind not in self._first_readings and len(self._first_readings) >= MAX_REMEMBERED:
            return False
        first = self._first_readings.setdefault(kind, reading)
        if first and first.values() != reading.values():
            self._first_readings[kind] = None
            self.add(first, seconds)
        return self._first_readings[kind] is None

    def _name(self, name: str, form: Form) -> str | None:
        """The name under which to record a value, if any. A better form takes a name over from a worse."""
        if name in ("step", "time"):
            return None
        owner = self.notes.forms.setdefault(name, form)
        if form < owner:
            if owner == Form.BAR:
                self.file.rename(name, f"bar/{name}")
            else:
                self.file.drop(name)
            self.notes.forms[name] = form
            self._names.clear()
        return name if form <= owner else f"bar/{name}" if form == Form.BAR else None

    def add_event(self, row: Row) -> None:
        folder, seconds = row.path.parent, max(0.0, self.job.seconds - max(0.0, time.time() - row.wall_time))
        for writers in self._writers.values() if row.restart else ():
            if folder in writers:
                self._go_back(writers[folder], row.step)
                self.event_step = max(each.step for tag in self._writers.values() for each in tag.values())
        values, seconds = {}, round(seconds, 3)
        for tag, value in row.values.items():
            series = self._writers[tag].get(folder) or self._new_series(tag, folder)
            if row.step < series.step or (row.step == series.step and row.path != series.file):
                self._go_back(series, row.step)
            series.step, series.file = row.step, row.path
            self._sightings[Form.EVENTS, series.name] = Sighting({series.name: value}, row.step, seconds)
            if self._name(series.name, Form.EVENTS):
                values[series.name] = value
        if row.values:
            self.event_step = max(row.step, self.event_step or 0)
            self._write(row.step, seconds, values, Form.EVENTS)
        for tag in row.unread:
            self.notes.doubts[names.normal(tag)] = Doubt(self.file.rows, "an event that holds no scalar")

    def _go_back(self, series: Series, step: int) -> None:
        """TensorBoard's rule for a restart: what was logged from that step on is void."""
        if self.notes.forms.get(series.name) == Form.EVENTS and series.step >= step:
            self.file.drop(series.name, step)
            series.step = step - 1

    def _new_series(self, tag: str, folder: Path) -> Series:
        """Writers that share a tag are told apart by their folders."""
        writers = self._writers[tag]
        writers[folder] = Series(tag)
        for depth in range(1, len(folder.parts) + 1) if len(writers) > 1 else ():
            labels = {other: "/".join([*other.parts[-depth:], tag]) for other in writers}
            if len(set(labels.values())) == len(labels):
                for other, series in writers.items():
                    self._rename(series, labels[other])
                self.notes.writers[tag] = list(labels.values())
                break
        return writers[folder]

    def _rename(self, series: Series, name: str) -> None:
        if series.file and name != series.name and self.notes.forms.get(series.name) == Form.EVENTS:
            self.file.rename(series.name, name)
            self.notes.forms[name] = self.notes.forms.pop(series.name)
            self._names.clear()
        series.name = name

    def _write(self, step: int, seconds: float, values: dict[str, float], form: Form) -> None:
        if not values:
            return
        row = {"step": step, "time": seconds, **values}
        if form != Form.EVENTS or self.counts_events:
            before, then = self._sps_mark
            if step < before or (step > before and seconds - then >= SPS_SECONDS):
                self._sps_mark = step, seconds
                if step > before and "sps" not in self.notes.forms:
                    row["sps"] = round((step - before) / (seconds - then), 1)
        finite = math.isfinite(sum(values.values()))
        self.file.add(row, finite)
        for name, value in () if finite else values.items():
            if not math.isfinite(value):
                self._not_finite(name, value, step, form)
        self.job.last_values.update(values)

    def _not_finite(self, name: str, value: float, step: int, form: Form) -> None:
        stops = form <= Form.EVENTS if self._stop_on_nan is None else self._stop_on_nan
        fatal = math.isnan(value) and stops and LOSS_NAME.search(name)
        # A line of text often shows NaN for a loss until learning starts.
        if fatal and form > Form.EVENTS and not math.isfinite(self.job.last_values.get(name, math.nan)):
            self._placeholders.add(name)
        elif fatal:
            self.nan_loss = self.nan_loss or name
        elif math.isinf(value) or LOSS_NAME.search(name):
            self.job.alert(not_finite(name, value, step))

    def finish(self) -> None:
        self.file.correct()
        never_finite = (name for name in sorted(self._placeholders) if math.isnan(self.job.last_values[name]))
        self.nan_loss = self.nan_loss or (None if self.job.stopping else next(never_finite, None))
        doubts = self.notes.doubts
        for unread, (row, reading) in sorted(self._unread.items(), key=lambda item: item[1][0]):
            doubt = Doubt(row, repr(reading.line.strip()[:100]), list(reading.numbers[:20]))
            doubts |= dict.fromkeys(unread, doubt)
        doubts |= self._superseded_values()
        self.notes.save(self.job.run_dir)

    def _superseded_values(self) -> dict[str, Doubt]:
        """Values that came after a metric's last, in a form that it is not taken from."""
        last: dict[tuple[str, bool], Sighting] = {}
        for (form, _), seen in sorted(self._sightings.items(), key=lambda item: item[1].order):
            last |= {(name, form == self.notes.forms.get(name)): seen for name in seen.values}
        doubts = {}
        for (name, taken), seen in last.items():
            if not taken and (kept := last.get((name, True))):
                counted = seen.step is not None and kept.step is not None
                if (seen.step or 0) > (kept.step or 0) if counted else seen.order > kept.order:
                    value = seen.values[name]
                    doubts[names.normal(name)] = Doubt(
                        ANY_ROW, f"{value:g}, unlike its earlier values", [value]
                    )
        return doubts
