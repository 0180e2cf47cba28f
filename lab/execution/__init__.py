"""Running one job: its process, its heartbeat and its gauges."""
