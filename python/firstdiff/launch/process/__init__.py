"""Runs in each of the program's processes that imports PyTorch."""
