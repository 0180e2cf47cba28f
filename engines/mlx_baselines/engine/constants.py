"""Shared by the spec and the jobs: a checkpoint's files."""

MODEL, NORMALISER, REPLAY = ".zip", ".normaliser.zip", ".replay.zip"
ALWAYS_SAVED = ("weights", "optimiser", "step", "schedule")
