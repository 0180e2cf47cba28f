"""Numbers, times and outside text, as the lab shows them."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any

from engines.scores import rounded

ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])")
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
PREFIXES = ("", "k", "M", "G", "T")
THREE_DIGITS = Context(prec=3, rounding=ROUND_DOWN)


def plain(text: str) -> str:
    """Strips terminal escape sequences and control characters."""
    return CONTROLS.sub("", ESCAPES.sub("", text))


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def seconds_between(start: str | None, end: str | None = None) -> float | None:
    try:
        return (datetime.fromisoformat(end or now()) - datetime.fromisoformat(start or "")).total_seconds()
    except (TypeError, ValueError):
        return None


def count(value: float | None) -> str:
    """Three digits. Thousands are rounded down, so that steps never read as their total too soon."""
    if value is None:
        return "n/a"
    if abs(value) < 1000:
        nearest = float(f"{value:.3g}")
        if not (nearest.is_integer() and abs(nearest) > abs(value)):
            return f"{nearest + 0:g}"
    return "".join(_with_prefix(value))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def size(total_bytes: int) -> str:
    return "{} {}B".format(*_with_prefix(total_bytes))


def _with_prefix(value: float) -> tuple[str, str]:
    # Twelve digits leave out the noise of arithmetic, which rounding down would bring to light.
    kept = THREE_DIGITS.plus(Decimal(value if isinstance(value, int) else f"{value:.12g}"))
    power = max(0, kept.adjusted() // 3)
    if power >= len(PREFIXES):
        return f"{kept.normalize():e}", ""
    return f"{float(kept.scaleb(-3 * power)):g}", PREFIXES[power]


def number(value: Any) -> str:
    """A measurement, such as a score. It reads as a whole number only if it is one."""
    return rounded(value) if isinstance(value, float) else setting(value)


def setting(value: Any) -> str:
    """A setting, exactly: what is shown can be typed back."""
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "unset"}[value]
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, int):
        is_round = 100_000 <= abs(value) < 10**12 and len(str(abs(value)).rstrip("0")) <= 3
        return count(value) if is_round else str(value)
    if not isinstance(value, str | list | tuple | dict):
        return one_line(str(value))
    if isinstance(value, str) and value and value == one_line(value):
        return value
    text = json.dumps(value, ensure_ascii=False, default=str)
    # Escaped, since whatever is shown loses its control characters and repeated spaces.
    return text if text == one_line(text) else json.dumps(value, default=str).replace("  ", " \\u0020")


def difference(value: float) -> str:
    # Subtracting leaves noise: 2.3 - 1.3 is 0.9999999999999998.
    value = float(f"{value:.12g}")
    return f"{'+' if value >= 0 else ''}{number(value)}"


def progress(fraction: float) -> str:
    """Of work that has not ended, so never 100%: a run with all its steps is still to be scored."""
    return f"{min(fraction, 0.99):.0%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "n/a"
    minutes, second = divmod(max(0, round(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def with_interval(value: Any, interval: Any) -> str:
    if not interval:
        return number(value)
    low, high = interval
    # Samples that all agree say nothing of how far the next may fall, so [500, 500] would claim too much.
    if low == high:
        return f"{number(value)} [no spread]"
    ends, digits = (number(low), number(high)), 3
    while ends[0] == ends[1] and digits < 17:
        digits += 1
        ends = f"{low:.{digits}g}", f"{high:.{digits}g}"
    return f"{number(value)} [{ends[0]}, {ends[1]}]"


def listed(items: Iterable[str], width: float = math.inf) -> str:
    """As many whole items as fit, and at least one. An item cut short could read as another value."""
    items = list(items)
    shown, used = items[:1], len(items[0]) if items else 0
    for item in items[1:]:
        if (used := used + len(item) + 2) > width:
            return f"{', '.join(shown)} and {len(items) - len(shown):,} more"
        shown.append(item)
    return ", ".join(shown)


def changes(changed: Mapping[str, Any], width: float = math.inf) -> str:
    pairs = (
        f"{name.removeprefix('train.').removeprefix('autopilot.')} {setting(old)} \u2192 {setting(new)}"
        for name, (old, new) in changed.items()
    )
    return listed(pairs, width)


def assignments(values: Mapping[str, Any], width: float = math.inf) -> str:
    pairs = (f"{name.removeprefix('train.')} {setting(value)}" for name, value in values.items())
    return listed(pairs, width) or "the baseline"


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def short_id(run_id: str) -> str:
    """A run's id without its year. Commands take it."""
    return run_id[5:] if run_id[10:11] == "T" and run_id[:4].isdigit() else run_id
