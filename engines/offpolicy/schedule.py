"""The learning rates' schedule."""


def rate_share(progress: float, final_share: float) -> float:
    """1 for the first half of a run, then falling evenly to `final_share`."""
    return 1 - (1 - final_share) * max(0.0, 2 * progress - 1)
