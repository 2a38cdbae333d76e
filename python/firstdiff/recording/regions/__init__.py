"""Makes one layer of each call of compiled code, and of each replay of a CUDA graph."""
