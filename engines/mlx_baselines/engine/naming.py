"""What both halves of the engine must agree on: a checkpoint's files."""

MODEL, NORMALISER, REPLAY = ".zip", ".normaliser.zip", ".replay.zip"
ALWAYS_HELD = ("weights", "optimiser", "step", "schedule")
