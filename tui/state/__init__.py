"""What the cockpit knows, read from the workspace in threads."""
