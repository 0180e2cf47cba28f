"""Asking about many runs at once: choosing them, and laying them out as a table."""
