"""Starts and ends a recording."""
