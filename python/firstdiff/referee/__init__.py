"""Finds the right results of an operator that has no translation, and their allowed errors."""
