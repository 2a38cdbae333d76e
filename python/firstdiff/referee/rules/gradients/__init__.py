"""Rules for backward operators."""
