"""Stable-Baselines 2's optimiser, which scripts for A2C often ask for."""
