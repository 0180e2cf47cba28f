"""A report's charts as SVG. Places are percentages, so a chart fits a phone and its text keeps its size."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement

from autopilot.report.document import (
    BASELINE,
    CONTROL,
    EARLY,
    FAILED,
    FINALIST,
    REPEAT,
    SEARCH,
    Curves,
    Trials,
)
from lab.analysis import ticks

RING = "M-{0} 0a{0} {0} 0 1 0 {1} 0a{0} {0} 0 1 0 -{1} 0z"
SHAPES = {
    BASELINE: "M0 -7L7 0L0 7L-7 0z",
    EARLY: RING.format(3, 6),
    SEARCH: RING.format(4, 8),
    REPEAT: "M-4 -4h8v8h-8z",
    FINALIST: "M0 -6L6 5h-12z",
    CONTROL: "M0 6L6 -5h-12z",
    FAILED: "M-4 -4l8 8m0 -8l-8 8",
}
ASIDE_PERCENT, MOST_TICKS, CROWD = 8, 6, 200


def add(parent: Element, tag: str, text: str = "", css: str = "", **attributes: str) -> Element:
    """A child element. The serialiser escapes its text and attributes, so neither can become markup."""
    named = {name.replace("_", "-"): value for name, value in attributes.items()}
    child = SubElement(parent, tag, named | ({"class": css} if css else {}))
    child.text = text
    return child


@dataclass(frozen=True)
class Axis:
    """From values to percentages of the chart, between `start` and `end`."""

    low: float
    high: float
    start: float
    end: float
    log: bool = False

    @classmethod
    def around(cls, values: list[float], bottom: float, log: bool = False) -> Axis:
        low, high = min(values), max(values)
        return cls(
            *((low / 1.5, high * 1.5) if log else ticks.rounded_out(low, high, MOST_TICKS + 2)),
            bottom,
            0,
            log,
        )

    def place(self, value: float) -> float:
        low, high, value = (math.log(one) if self.log else one for one in (self.low, self.high, value))
        return round(self.start + (self.end - self.start) * (value - low) / (high - low), 2)


def curves_figure(parent: Element, chart: Curves) -> None:
    across = Axis(0, max(x for curve in chart.curves for x in curve.x) or 1, 0, 100)
    up = Axis.around([y for curve in chart.curves for y in (*curve.low, *curve.high)], 100)
    figure, svg, paths = _frame(parent, chart.title, across, up, chart.time)
    legend = add(figure, "div", css="legend")
    for curve in reversed(chart.curves):
        edge = [*zip(curve.x, curve.high, strict=True), *reversed([*zip(curve.x, curve.low, strict=True)])]
        add(paths, "polygon", css=f"band {curve.kind}", points=_points(edge, across, up))
    for curve in reversed(chart.curves):
        line = list(zip(curve.x, curve.mean, strict=True))
        add(paths, "polyline", css=f"line {curve.kind}", points=_points(line, across, up))
        if len(line) == 1:
            shape(svg, curve.kind, x=f"{across.place(curve.x[0])}%", y=f"{up.place(curve.mean[0])}%")
    for curve in chart.curves:
        _line_key(legend, f"line {curve.kind}", curve.label)


def trials_figure(parent: Element, chart: Trials) -> None:
    asides, right = chart.asides, max(mark.x for mark in chart.marks) or 1
    bottom = 100 - ASIDE_PERCENT * (len(asides) + 0.5) if asides else 100
    across, up = Axis(0, right, 0, 100), Axis.around(chart.heights, bottom, chart.log)
    figure, svg, paths = _frame(parent, chart.title, across, up, chart.time)
    svg.set("class", "chart crowded" if len(chart.marks) > CROWD else "chart")
    beneath = {name: bottom + ASIDE_PERCENT * place for place, name in enumerate(asides, 1)}
    for name, y in beneath.items():
        add(svg, "text", name, "up", x="-10", y=f"{y}%")
    for level in chart.levels:
        add(paths, "polyline", css="line level", points=_points([(0, level), (right, level)], across, up))
    ends = [*(x for x, _ in chart.best[1:]), right]
    steps = [point for (x, y), end in zip(chart.best, ends, strict=False) for point in ((x, y), (end, y))]
    add(paths, "polyline", css="line best", points=_points(steps, across, up))
    for mark in chart.in_drawing_order:
        y = beneath[mark.aside] if mark.y is None else up.place(mark.y)
        link = add(svg, "a", href=f"#trial-{mark.number}", tabindex="-1")
        add(link, "title", f"Trial {mark.label}")
        shape(link, mark.kind, x=f"{across.place(mark.x)}%", y=f"{y}%")
    legend = add(figure, "div", css="legend")
    for kind in chart.kinds:
        icon(add(legend, "span"), kind).tail = kind
    if chart.best:
        _line_key(legend, "line best", "best so far")
    if chart.levels:
        _line_key(legend, "line level", chart.level_label)


def _frame(
    parent: Element, title: str, across: Axis, up: Axis, time: bool
) -> tuple[Element, Element, Element]:
    """The figure, its drawing with the axes, and the part of that which stretches, for lines."""
    figure = add(parent, "figure")
    add(figure, "figcaption", title)
    values = (ticks.logarithmic if up.log else ticks.linear)(up.low, up.high, MOST_TICKS + 2)
    labels = ticks.labels(values)
    plot = add(figure, "div", css="plot", style=f"padding-left:{max(6, *map(len, labels)) + 1}ch")
    svg = add(plot, "svg", css="chart", role="img", aria_label=title)
    for value, label in zip(values, labels, strict=True):
        y = f"{up.place(value)}%"
        add(svg, "line", css="grid", x1="0", x2="100%", y1=y, y2=y)
        add(svg, "text", label, "up", x="-10", y=y)
    values = (ticks.times if time else ticks.linear)(across.low, across.high, MOST_TICKS)
    values = [value for value in values if time or value.is_integer()]
    for value, label in zip(values, (ticks.time_labels if time else ticks.labels)(values), strict=True):
        x = f"{across.place(value)}%"
        add(svg, "line", css="grid faint", x1=x, x2=x, y1="0", y2="100%")
        add(svg, "text", label, "across", x=x, y="100%", dy="20")
    return figure, svg, add(svg, "svg", viewBox="0 0 100 100", preserveAspectRatio="none")


def _points(points: Iterable[tuple[float, float]], across: Axis, up: Axis) -> str:
    return " ".join(f"{across.place(x)},{up.place(y)}" for x, y in points)


def shape(parent: Element, kind: str, **attributes: str) -> Element:
    holder = add(parent, "svg", **attributes)
    add(holder, "path", css=f"mark {kind.replace(' ', '-')}", d=SHAPES[kind])
    return holder


def icon(parent: Element, kind: str) -> Element:
    return shape(parent, kind, css="icon", viewBox="-8 -8 16 16", aria_hidden="true")


def _line_key(legend: Element, css: str, label: str) -> None:
    sample = add(add(legend, "span"), "svg", css="icon wide", aria_hidden="true")
    add(sample, "line", css=css, x1="0", x2="100%", y1="50%", y2="50%")
    sample.tail = label
