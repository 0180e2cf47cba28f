"""What the algorithms share, at the import paths that Stable-Baselines3 gives it."""
