"""Answers the program's requests, with the rules and PyTorch's float64."""
