"""Runs anybody's training script."""
