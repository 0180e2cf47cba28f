"""Shared by an off-policy engine's spec and its jobs: the files of a checkpoint, and what they hold."""

STATE, REPLAY = ".state.pt", ".replay.pt"
# The key in the state file under which the environments keep their own.
ENV_STATE = "arena"
HOLDS = ("weights", "optimiser", "replay", "step", "schedule", "pool")
