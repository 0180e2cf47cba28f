"""Learns the value of hockey positions by self-play, and plays by looking ahead through the simulator."""
