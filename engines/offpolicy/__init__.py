"""What the engines that learn from replay share: the training loop, evaluation and resuming."""
