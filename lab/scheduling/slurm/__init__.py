"""Runs on a Slurm cluster, over a workspace that its nodes share."""
