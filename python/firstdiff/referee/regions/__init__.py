"""The referee of regions: it runs their operators again (docs/internals/region-bounds.md)."""
