"""What to run next: proposers, confirmation and campaigns."""
