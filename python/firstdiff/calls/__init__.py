"""Calls of PyTorch's operators: what is known of each, writing one down, and running it again."""
