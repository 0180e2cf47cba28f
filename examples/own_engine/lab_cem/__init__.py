"""An engine for the lab: the cross-entropy method, on a linear policy."""
