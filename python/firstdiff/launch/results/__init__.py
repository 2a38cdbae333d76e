"""Makes one report and one set of bundles from what the processes found."""
