"""The commands `record` and `watch`, which give every process of a program a session."""
