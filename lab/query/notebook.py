"""Runs and their metrics as flat dicts, which `lab.load_runs` and `lab.load_metrics` return."""

from __future__ import annotations

import copy
from typing import Any

from lab.analysis.curves import TrainingTail
from lab.query.rows import Rows
from lab.query.selection import select
from lab.store.catalog import Catalog

NOT_FINITE = ("nan", "inf", "-inf")


def load_runs(catalog: Catalog, where: str | None, task: str | None) -> list[dict[str, Any]]:
    rows = Rows(catalog)
    # Rows share their lists, and the caller may change one.
    return [
        {name: copy.deepcopy(value) if type(value) is list else value for name, value in flat.items()}
        for flat in (rows[entry.id].flat() for entry in select(catalog, (), where, task, rows))
    ]


def load_metrics(catalog: Catalog, name: str, task: str | None) -> list[dict[str, Any]]:
    tail, rows, before = TrainingTail(catalog.find(name, task)), list[dict[str, Any]](), -1
    while tail.offset != before:
        before = tail.offset
        rows += tail.rows()
    return [
        {key: float(value) if value in NOT_FINITE else value for key, value in row.items()} for row in rows
    ]
