"""`watch`: checks every result for new NaNs, and has a sample of the calls judged."""
