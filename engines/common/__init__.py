"""What the jobs of several engines share."""
