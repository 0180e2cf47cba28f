"""Finds the user's code that a config names as `module:name` or `file.py:name`."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from engines.runtime import JobError
from engines.util.snapshot import in_snapshot


def user_factory(name: str, folder: str | None = None) -> Callable[..., Any] | None:
    """None where `name` is no such reference. Its module may lie in the working folder, or in `folder`."""
    module, _, attribute = name.rpartition(":")
    if not module:
        return None
    _search(Path.cwd(), *([in_snapshot(Path(folder))] if folder else []))
    if module.endswith(".py"):
        loaded = _load_file(_find_file(module, folder))  # also for the ids that it registers
    elif attribute.isidentifier():
        loaded = importlib.import_module(module)
    return getattr(loaded, attribute) if attribute.isidentifier() else None


def _find_file(name: str, folder: str | None) -> Path:
    places = [in_snapshot(Path(base, name)).resolve() for base in (folder or ".", ".")]
    if (path := next(filter(Path.is_file, places), None)) is None:
        raise JobError(f"there is no file {places[0]}; give its path from the config's folder")
    return path


def _search(*folders: Path) -> None:
    """Last on the path, so that no file of the user's shadows a library."""
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]


@cache
def _load_file(path: Path) -> ModuleType:
    try:
        return _load_alone(path)
    except ImportError as error:
        if "attempted relative import" not in str(error):
            raise
    root = next(folder for folder in path.parents[1:] if not (folder / "__init__.py").exists())
    _search(root)
    return importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))


def _load_alone(path: Path) -> ModuleType:
    """Under its own name if that is free, so that its neighbours import the same module."""
    _search(path.parent)
    found = None if "." in path.stem or path.stem in sys.modules else importlib.util.find_spec(path.stem)
    if found and found.origin == str(path):
        return importlib.import_module(path.stem)
    if getattr(sys.modules.get(path.stem), "__file__", None) == str(path):
        return sys.modules[path.stem]
    spec: Any = importlib.util.spec_from_file_location(f"user_{path.stem}", path)
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
