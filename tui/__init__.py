"""The cockpit: shows the workspace and sends requests."""
