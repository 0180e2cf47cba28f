"""Hockey for PufferLib."""
