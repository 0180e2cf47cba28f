"""What both halves of an arena engine must agree on: the files of a checkpoint, and what they hold."""

STATE, REPLAY = ".state.pt", ".replay.pt"
HOLDS = ("weights", "optimiser", "replay", "step", "schedule", "pool")
