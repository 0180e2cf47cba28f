"""TD3 in PyTorch, for hockey and continuous Gymnasium environments."""
