"""The learning rates' schedule."""

STEADY_SHARE = 0.5


def lr_scale(progress: float, final_scale: float) -> float:
    """The learning rate's multiplier: 1 for the first half of a run, then linearly down to `final_scale`."""
    return 1 - (1 - final_scale) * max(0.0, (progress - STEADY_SHARE) / (1 - STEADY_SHARE))
