"""The panes beside the run list, one for each tab."""
