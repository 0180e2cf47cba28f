"""The drone environment for PufferLib."""
