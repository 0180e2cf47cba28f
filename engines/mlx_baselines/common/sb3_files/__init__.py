"""Reads the files that Stable-Baselines3 saves, and runs none of the code in them."""
