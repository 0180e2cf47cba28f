"""A run's start and end: resuming, further attempts, and the final record."""
