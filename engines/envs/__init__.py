"""Environments that ship with the lab."""
