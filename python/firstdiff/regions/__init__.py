"""Regions as data: the source graph of compiled code, and the operators that a region runs."""
