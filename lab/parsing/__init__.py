"""TOML and JSON as people and agents write them."""
