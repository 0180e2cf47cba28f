"""Keeps a fault in one part of a report from costing the others."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from lab.errors import LabError
from lab.system import disk_space

T = TypeVar("T")


def guarded(make: Callable[[], T], instead: Callable[[str], T]) -> T:
    """`instead` is told the fault. A full disk is raised, since the driver waits for room and tries again."""
    try:
        return make()
    except Exception as error:
        if disk_space.is_disk_full(error):
            raise
        return instead(str(error) if isinstance(error, LabError) else f"{type(error).__name__}: {error}")
