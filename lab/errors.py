"""The errors that users see, and the exit codes."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

DONE, FAILED, BAD_INPUT, TIMED_OUT, INTERRUPTED = 0, 1, 2, 124, 130


class LabError(Exception):
    """Shown without a traceback, so the message names the cause and the remedy."""

    exit_code = BAD_INPUT


class JobFailed(LabError):
    exit_code = FAILED


def suggestion(word: str, known: Iterable[str], otherwise: str) -> str:
    close = get_close_matches(word, list(known), 1)
    return f"did you mean {close[0]}?" if close else otherwise
