"""What the engines that learn from replay share: environments, the training loop, evaluation and resuming."""
