"""The workspace on disk: runs, the queue, the labbook and the inbox."""
