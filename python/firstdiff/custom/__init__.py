"""Custom operators, Triton launches, and functions that have references."""
