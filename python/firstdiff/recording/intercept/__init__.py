"""The hooks and wrappers that see what a script does."""
