"""Queueing runs, and launching them on this machine or through Slurm."""
