"""How a setting is named wherever a campaign shows it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lab import formatting
from lab.store import secrets

HIDDEN = "***"


def without_secrets(values: Mapping[str, Any]) -> dict[str, Any]:
    return {**values, **dict.fromkeys(secrets.in_config(values), HIDDEN)}


def describe_setting(changes: Mapping[str, Any], patch: str | None, width: float = math.inf) -> str:
    parts = [formatting.assignments(without_secrets(changes), width)] if changes or not patch else []
    return ", ".join([*parts, *([f"patch {patch}"] if patch else [])])
