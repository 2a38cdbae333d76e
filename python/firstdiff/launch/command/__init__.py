"""Runs the program, and collects what its processes send."""
