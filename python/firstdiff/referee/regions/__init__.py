"""The referee of regions: it runs their operators again in float64 (docs/internals/regions.md)."""
