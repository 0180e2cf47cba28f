"""Reads a pickle as a description. Nothing that it names is imported or called.

Each class or function in it becomes a new, empty subclass of `Described`, so what would have been a call is
only a record of its arguments.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Iterable
from typing import IO, Any

# What a damaged or unusual file may raise on its way to becoming values.
FAULTS = (
    pickle.UnpicklingError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    RecursionError,
    TypeError,
    ValueError,
)


class Described:
    """The result of calling `module.name` with `arguments`, which was then given `state` and items."""

    module = name = ""
    arguments: tuple[Any, ...]
    state: Any
    entries: dict[Any, Any]
    items: list[Any]

    def __new__(cls, *arguments: Any, **_: Any) -> Described:
        described = super().__new__(cls)
        described.arguments, described.state, described.entries, described.items = arguments, None, {}, []
        return described

    def __call__(self, *arguments: Any) -> Described:
        return Described(self, *arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def extend(self, items: Iterable[Any]) -> None:
        self.items.extend(items)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], stored: Callable[[Any], Any] | None) -> None:
        super().__init__(file)
        self._stored = stored

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("cloudpickle") and name in ("_function_setstate", "_fill_function"):
            # A function gets its name and closure through a call, whose result the pickle may drop.
            def fill(function: Described, state: Any) -> Described:
                function.state = state
                return function

            return fill
        return type("Described", (Described,), {"module": module, "name": name})

    def persistent_load(self, pid: Any) -> Any:
        if self._stored is None:
            raise pickle.UnpicklingError("it refers to data outside itself")
        return self._stored(pid)


def describe(source: bytes | IO[bytes], stored: Callable[[Any], Any] | None = None) -> Any:
    """`stored` finds the data that a pickle keeps outside itself, as PyTorch's do."""
    return _Unpickler(io.BytesIO(source) if isinstance(source, bytes) else source, stored).load()
