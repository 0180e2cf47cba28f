"""Shared by the spec and the jobs."""

MAX_STEPS = 10_000_000_000
MODEL, NORMALISER, REPLAY = ".zip", ".normaliser.zip", ".replay.zip"
ALWAYS_SAVED = ("weights", "optimiser", "step", "schedule")
