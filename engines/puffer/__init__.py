"""PPO through PufferLib's own trainer and vectoriser."""
