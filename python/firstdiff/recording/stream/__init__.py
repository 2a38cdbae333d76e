"""Sends recorded calls to the firstdiff program, with the name and line of each."""
