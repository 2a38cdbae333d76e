"""compare, check and open, which have the firstdiff program do the work."""
