"""The operating system: processes, gauges, disks and growing files."""
