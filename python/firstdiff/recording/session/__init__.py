"""Starts and ends a recording or a watch."""
