"""Quadrotors that fetch a box and set it on a pad."""
