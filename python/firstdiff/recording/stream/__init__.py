"""Hands calls to the core, with the step, module and line of each."""
