"""The lab itself: workspace, configs, runs, queue, labbook, and the `lab` command."""
