"""Rules that compute an operator's results from its definition."""
