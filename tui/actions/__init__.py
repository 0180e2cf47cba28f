"""What the user asks of the lab, done in threads."""
