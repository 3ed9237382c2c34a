"""Runs of a command that are compared with a first one: `check`, `investigate` and `reduce`."""
