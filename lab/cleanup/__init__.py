"""Freeing space, for `lab rm` and `lab gc`."""
