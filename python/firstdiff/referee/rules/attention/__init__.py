"""Rules for fused attention."""
