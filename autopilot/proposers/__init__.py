"""Who proposes a campaign's next run: the search, an agent, or whoever writes to the inbox."""
