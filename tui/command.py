def tui() -> None:
    """Open the cockpit."""
