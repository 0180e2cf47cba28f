"""The parts that the cockpit and its panes are built from."""
