"""Reads the scalars of a growing TensorBoard event file.

TensorBoard may be installed only where the script runs, so the few fields needed are decoded here.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A record is its length and that length's checksum, then an Event message and its checksum.
HEADER, CHECKSUM = struct.Struct("<QI"), 4
# Field numbers in Event, Summary, Summary.Value and TensorProto.
WALL_TIME, STEP, SUMMARY = 1, 2, 5
VALUE = 1
TAG, SIMPLE_VALUE, TENSOR = 1, 2, 8
DTYPE, CONTENT, FLOATS, DOUBLES = 1, 4, 5, 6
FORMATS = {1: "<f", 2: "<d", 3: "<i", 9: "<q"}
# Protocol Buffers' wire types.
VARINT, LENGTH_DELIMITED, FIXED_SIZES = 0, 2, {1: 8, 5: 4}


@dataclass
class Row:
    wall_time: float
    step: int
    values: dict[str, float]


class EventFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = 0

    def rows(self) -> list[Row]:
        """What was written since the last call. Neighbouring scalars of one step make one row."""
        rows: list[Row] = []
        for record in self._records():
            with suppress(IndexError, KeyError, TypeError, ValueError, struct.error):
                row = _row(record)
                if rows and rows[-1].step == row.step and not rows[-1].values.keys() & row.values:
                    rows[-1].values |= row.values
                elif row.values:
                    rows.append(row)
        return rows

    def _records(self) -> Iterator[bytes]:
        with suppress(OSError), self.path.open("rb") as file:
            size = self.path.stat().st_size
            file.seek(self._offset)
            while len(header := file.read(HEADER.size)) == HEADER.size:
                length = HEADER.unpack(header)[0]
                end = self._offset + HEADER.size + length + CHECKSUM
                if not length or end > size:
                    return  # still being written
                self._offset = end
                yield file.read(length + CHECKSUM)[:length]


def _row(record: bytes) -> Row:
    event, values = dict(_fields(record)), {}
    for number, encoded in _fields(event.get(SUMMARY, b"")):
        value = dict(_fields(encoded)) if number == VALUE else {}
        if (scalar := _scalar(value)) is not None:
            values[bytes(value[TAG]).decode(errors="replace")] = scalar
    step = event.get(STEP, 0)
    return Row(struct.unpack("<d", event.get(WALL_TIME, bytes(8)))[0], step if step < 2**63 else 0, values)


def _scalar(value: dict[int, Any]) -> float | None:
    if SIMPLE_VALUE in value:
        return float(struct.unpack("<f", value[SIMPLE_VALUE])[0])
    tensor = dict(_fields(value.get(TENSOR, b"")))
    layout = FORMATS.get(tensor.get(DTYPE, 0))
    data = tensor.get(CONTENT) or tensor.get(FLOATS) or tensor.get(DOUBLES) or b""
    return float(struct.unpack(layout, data)[0]) if layout and len(data) == struct.calcsize(layout) else None


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field's number, and its value as an integer or as bytes."""
    offset = 0
    while offset < len(message):
        key, offset = _varint(message, offset)
        if key & 7 == VARINT:
            number, offset = _varint(message, offset)
            yield key >> 3, number
        else:
            size, offset = (
                _varint(message, offset) if key & 7 == LENGTH_DELIMITED else (FIXED_SIZES[key & 7], offset)
            )
            yield key >> 3, message[offset : offset + size]
            offset += size


def _varint(message: bytes, offset: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        number |= (message[offset] & 0x7F) << shift
        offset += 1
        if message[offset - 1] < 0x80:
            return number, offset
    raise ValueError("not a varint")
