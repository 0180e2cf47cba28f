"""Shared by an off-policy engine's spec and its jobs."""

MAX_STEPS = 10_000_000_000
STATE, REPLAY = ".state.pt", ".replay.pt"
# The state file's key for the environments' state. Existing checkpoints use this spelling.
ENV_STATE = "arena"
HOLDS = ("weights", "optimiser", "replay", "step", "schedule", "pool")
