"""The drone task for PufferLib."""
