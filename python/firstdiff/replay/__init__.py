"""Runs the calls of a bundle again, for `firstdiff compare`."""
