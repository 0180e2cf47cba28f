"""Lenient parsing of hand-written TOML and JSON."""
