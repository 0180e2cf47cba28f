"""The learning rates' schedule."""


def lr_scale(progress: float, final_scale: float) -> float:
    """The learning rate's multiplier: 1 for the first half of a run, then linearly down to `final_scale`."""
    return 1 - (1 - final_scale) * max(0.0, 2 * progress - 1)
