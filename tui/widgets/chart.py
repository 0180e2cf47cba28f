"""A chart of one metric over one run or several."""

from __future__ import annotations

import math
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.color import Color
from textual.containers import Grid
from textual.message import Message

from lab import formatting
from lab.analysis import braille_chart
from lab.analysis.bands import Band
from lab.analysis.braille_chart import AXIS, CURSOR, GUTTER, NON_FINITE_MARK, UNSMOOTHED, Plot, View
from lab.analysis.series import NON_FINITE, Floats, Series
from tui.state.run_metrics import LOADING
from tui.text import Line, Part, style, styled
from tui.widgets.canvas import Canvas
from tui.widgets.dialogs import Picker

SMOOTHINGS = (0.0, 0.02, 0.08, 0.25)
FIXED_PENS = {AXIS: "dim", NON_FINITE_MARK: "bad bold", CURSOR: "warn", UNSMOOTHED: "faint"}
MIN_WINDOW = 1 / 4096
BAND_OPACITY = 0.17


@dataclass(frozen=True)
class Curve:
    label: str
    role: str
    series: Mapping[str, Series]


class Chart(Canvas, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "pick", "metric"),
        Binding("up,k", "step_metric(-1)", show=False),
        Binding("down,j", "step_metric(1)", show=False),
        Binding("left", "cursor(-1)", show=False),
        Binding("right", "cursor(1)", show=False),
        Binding("plus,equals_sign", "zoom(0.5)", "zoom", key_display="+-"),
        Binding("minus", "zoom(2)", show=False),
        Binding("s", "smooth", "smooth"),
        Binding("y", "log", "log"),
        Binding("w", "against(True)", "time"),
        Binding("w", "against(False)", "steps"),
        Binding("0", "reset", show=False),
    ]

    class Changed(Message):
        """Its metric or its horizontal axis is another."""

    def __init__(self) -> None:
        super().__init__()
        self.curves: list[Curve] = []
        self.default: str | None = None
        self.picked: str | None = None
        self.view = View()
        self.waiting = False
        self.neighbours: Sequence[Chart] = (self,)
        """The charts that share its horizontal axis, with its zoom and cursor. It is among them."""
        self._gutter = GUTTER
        self._drawn: tuple[object, list[weakref.ref[Floats]], list[Line]] = None, [], []

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for curve in self.curves for name in curve.series))

    @property
    def metric(self) -> str | None:
        return self.picked if any(self.picked in curve.series for curve in self.curves) else self.default

    def show_curves(self, curves: list[Curve], default: str | None) -> None:
        self.curves, self.default = curves, default
        self.redraw()

    def _loaded(self) -> list[tuple[Curve, Series]]:
        metric = self.metric
        found = [(curve, curve.series[metric]) for curve in self.curves if metric and metric in curve.series]
        self.waiting = any(series is LOADING for _, series in found)
        return [(curve, series) for curve, series in found if series is not LOADING]

    def draw(self, width: int, height: int) -> list[Line]:
        metric = self.metric
        if metric is None:
            self.set_titles(styled(self, "Chart"))
            return [styled(self, (" no metrics yet" if self.curves else "", "dim"))]
        if not (shown := self._loaded()):
            self._drawn = None, [], []
            self.set_titles(styled(self, metric))
            return [styled(self, (" loading" if self.waiting else " no values yet", "dim"))]
        beside = [series for chart in self.neighbours for _, series in chart._loaded()]
        extent = braille_chart.extent_of([series.along(self.view.time) for series in beside])
        buckets, pens = [series.buckets for _, series in shown], [(c.label, c.role) for c, _ in shown]
        inputs = width, height, metric, self.view, self.app.theme, pens, extent
        if inputs != self._drawn[0] or [*map(id, buckets)] != [id(kept()) for kept in self._drawn[1]]:
            curves = [series.along(self.view.time) for _, series in shown]
            drawn = braille_chart.plot(
                curves,
                width,
                height,
                self.view,
                banded=[pen for pen, (_, series) in enumerate(shown) if isinstance(series, Band)],
                fill="\u00b7" if self.app.no_color else " ",
                extent=extent,
            )
            self._gutter = drawn.gutter
            if self.has_focus and self._drawn[0] is None:
                self.refresh_bindings()
            self._set_captions(metric, shown, drawn)
            # Weakly, or a chart that is out of view would keep a copy of its curves from long ago.
            self._drawn = (
                inputs,
                list(map(weakref.ref, buckets)),
                self._coloured(drawn, [curve for curve, _ in shown], curves),
            )
        return self._drawn[2]

    def _set_captions(self, metric: str, shown: list[tuple[Curve, Series]], drawn: Plot) -> None:
        view = self.view
        values = drawn.cursor_values or [series.last for _, series in shown]
        title: list[Part] = [metric]
        for (curve, _), value in zip(shown, values, strict=True):
            if value is not None and (curve.role != "faint" or view.cursor is not None):
                title.append((f" {formatting.number(value)}", f"{curve.role} bold"))
        if drawn.cursor_step is not None:
            place = (formatting.duration if view.time else formatting.count)(drawn.cursor_step)
            title.append((f" at {place}", "warn"))
        non_finite = sum(int(series.buckets[NON_FINITE].sum()) for _, series in shown)
        zoom = 1 / (view.window[1] - view.window[0])
        notes: list[tuple[str, str]] = [(f"x {non_finite} NaN", "bad")] * bool(non_finite)
        notes += dict.fromkeys((curve.label, "dim") for curve, _ in shown if curve.role == "faint")
        notes += [("band: range of seeds", "")] * any(isinstance(series, Band) for _, series in shown)
        notes += [("by time", "")] * view.time + [("smooth", "")] * bool(view.smoothing)
        notes += [("log", "")] * view.log + [(f"zoom {zoom:.0f}", "")] * (zoom > 1.01)
        self.set_titles(styled(self, *title), Text(", ").join(styled(self, note) for note in notes))

    def _coloured(self, drawn: Plot, curves: list[Curve], points: list[Floats]) -> list[Line]:
        if self.view.time and not any(each.size for each in points):
            return [styled(self, (" no times were recorded", "dim"))]
        roles = FIXED_PENS | {pen: curve.role for pen, curve in enumerate(curves)}
        pens = {pen: style(self, role) for pen, role in roles.items()}
        tints = {0: Style()}
        for shade in {shade for shades in drawn.shades for shade in shades if shade}:
            tint = self.background_colors[1]
            for pen in reversed(range(len(curves))):
                if shade >> pen & 1 and (colour := pens[pen].color):
                    tint = tint.blend(Color.from_rich_color(colour), BAND_OPACITY / shade.bit_count() ** 0.5)
            tints[shade] = Style(bgcolor=tint.rich_color)
        return [
            [Segment(text, pens[pen] + tints[shade]) for (text, pen), shade in zip(*pair, strict=True)]
            for pair in zip(drawn.lines, drawn.shades, strict=True)
        ]

    def _set_view(self, view: View) -> None:
        before, self.view = self.view, view
        for chart in self.neighbours:
            chart.view = replace(chart.view, window=view.window, cursor=view.cursor, time=view.time)
            chart.redraw()
        if view.time != before.time:
            self.refresh_bindings()
            self.post_message(self.Changed())

    def _pick(self, metric: str | None) -> None:
        self.picked = metric or self.picked
        for chart in self.neighbours:
            chart.redraw()
        self.post_message(self.Changed())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action != "against":
            return True
        timed = any(series.along(time=True).size for _, series in self._loaded())
        return timed and not self.view.time if parameters[0] else self.view.time

    def action_pick(self) -> None:
        self.app.push_screen(Picker("Metric", [(name, "") for name in self.names]), self._pick)

    def action_step_metric(self, places: int) -> None:
        if (names := self.names) and self.metric in names:
            self._pick(names[(names.index(self.metric) + places) % len(names)])

    def action_against(self, time: bool) -> None:
        self._set_view(replace(self.view, time=time))

    def action_smooth(self) -> None:
        following = SMOOTHINGS[(SMOOTHINGS.index(self.view.smoothing) + 1) % len(SMOOTHINGS)]
        self._set_view(replace(self.view, smoothing=following))

    def action_log(self) -> None:
        self._set_view(replace(self.view, log=not self.view.log))

    def action_reset(self) -> None:
        self._set_view(View(time=self.view.time))

    def action_cursor(self, cells: int) -> None:
        """At the window's edge, the window moves instead."""
        (left, right), cursor = self.view.window, self.view.cursor
        wanted = 1.0 if cursor is None else cursor + cells / max(1, self.size.width - self._gutter - 1)
        cursor = min(1.0, max(0.0, wanted))
        shift = min(1 - right, max(-left, 4 * (wanted - cursor) * (right - left)))
        self._set_view(replace(self.view, cursor=cursor, window=(left + shift, right + shift)))

    def action_zoom(self, factor: float) -> None:
        """Zooms around the cursor, or else the newest steps."""
        left, right = self.view.window
        anchor = 1.0 if self.view.cursor is None else self.view.cursor
        size = min(1.0, max(MIN_WINDOW, (right - left) * factor))
        start = min(1 - size, max(0.0, left + anchor * (right - left - size)))
        self._set_view(replace(self.view, window=(start, start + size)))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.x >= self._gutter:
            self._set_view(
                replace(
                    self.view, cursor=(offset.x - self._gutter) / max(1, self.size.width - self._gutter - 1)
                )
            )

    def on_mouse_scroll_up(self, _: events.MouseScrollUp) -> None:
        self.action_zoom(0.5)

    def on_mouse_scroll_down(self, _: events.MouseScrollDown) -> None:
        self.action_zoom(2)


class ChartGrid(Grid):
    """Charts of the same curves, on one horizontal axis."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.charts: list[Chart] = []
        self._columns = 1

    async def fit(self, columns: int, rows: int) -> None:
        self._columns = columns
        removed = self.charts[columns * rows :]
        added = [Chart() for _ in range(columns * rows - len(self.charts))]
        self.charts[:] = self.charts[: columns * rows] + added
        for chart in added:
            chart.neighbours, chart.view = self.charts, replace(self.charts[0].view, smoothing=0.0, log=False)
        self._use(len(self.charts))
        await self.mount_all(added)
        await self.remove_children(removed)

    def _use(self, count: int) -> None:
        """Fewer metrics than charts share the room."""
        rows = math.ceil(count / self._columns)
        self.styles.grid_size_columns, self.styles.grid_size_rows = math.ceil(count / rows), rows
        for place, chart in enumerate(self.charts):
            chart.display = place < count

    def show_curves(self, curves: list[Curve], defaults: Sequence[str]) -> None:
        count = min(len(defaults), len(self.charts))
        if resized := bool(count and count != sum(chart.display for chart in self.charts)):
            self._use(count)
        for place, chart in enumerate(self.charts):
            chart.curves, chart.default = curves, defaults[place] if place < len(defaults) else None
        for chart in self.charts:
            if resized:  # or it would be drawn at its old size first
                self.call_after_refresh(chart.redraw)
            else:
                chart.redraw()
