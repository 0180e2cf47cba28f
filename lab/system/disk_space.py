"""Recognising a full disk."""

from __future__ import annotations

import errno
import tempfile
from pathlib import Path

from engines.runtime import DISK_FULL_ERRORS

# Enough for the records of a run that begins or ends.
NEEDED_BYTES = 1 << 18
DISK_FULL = "the disk is full"


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in DISK_FULL_ERRORS


def is_out_of_space(folder: Path) -> bool:
    """Found by writing, since the free space that a disk reports ignores quotas."""
    try:
        with tempfile.TemporaryFile(dir=folder, prefix=".", suffix=".tmp") as probe:
            probe.write(bytes(NEEDED_BYTES))
    except OSError as error:
        return is_disk_full(error)
    return False


def caused_failure(reason: str, folder: Path) -> bool:
    """Whether a full disk caused a failure, however a script or a library worded it."""
    return DISK_FULL in reason or f"[Errno {errno.ENOSPC}]" in reason or is_out_of_space(folder)
