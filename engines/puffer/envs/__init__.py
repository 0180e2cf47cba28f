"""Environments as PufferLib's trainer takes them."""
