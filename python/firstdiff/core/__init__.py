"""The core: firstdiff's kernels and referee, as a library in this process."""
