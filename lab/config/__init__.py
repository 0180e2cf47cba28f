"""From a baseline, an override and `--set` values to a checked config."""
