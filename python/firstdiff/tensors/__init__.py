"""The memory of tensors: how it is described, cut into pieces and sent."""
