"""PyTorch's composite functions. Their own float64 would share any fault in their logic."""
