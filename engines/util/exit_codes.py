"""How a process ended, in words."""

from __future__ import annotations

import signal


def describe_exit(code: int) -> str:
    """For a return code as `subprocess` gives it. Real-time signals have a number and no name."""
    if code >= 0:
        return f"exited with code {code}"
    names = {known.value: known.name for known in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
