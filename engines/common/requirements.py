"""Problems and `lab doctor` findings for packages that an engine's jobs need and that are missing."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec

from engines.spec import Finding, Problem

DISTRIBUTIONS = {"pufferlib": "pufferlib-core"}
REMEDY = "`python scripts/install.py` in a clone of the lab installs what this machine has wheels for"


def missing(*modules: str) -> list[str]:
    return [module for module in modules if find_spec(module) is None]


def problem(absent: list[str]) -> Problem:
    return Problem("engine", f"{', '.join(absent)} {'are' if absent[1:] else 'is'} not installed; {REMEDY}")


def diagnose(*modules: str) -> Iterator[Finding]:
    """An absent engine is no failure, since the lab works without it."""
    for module in modules:
        package = DISTRIBUTIONS.get(module, module)
        try:
            yield Finding(package, version(package))
        except PackageNotFoundError:
            yield Finding(package, f"not installed; {REMEDY}" if missing(module) else "from another package")
