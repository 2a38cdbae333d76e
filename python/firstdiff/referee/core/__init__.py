"""Runs a call in float64, and derives the errors that a correct kernel may make."""
