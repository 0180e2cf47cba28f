"""Plays hockey on a COMPRL server."""

# These reach the job through its environment alone, so that no file of the run holds them.
TOKEN_VARIABLE, NTFY_VARIABLE = "COMPRL_ACCESS_TOKEN", "LAB_NTFY"
