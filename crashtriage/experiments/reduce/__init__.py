"""Shrink a model while a command still gives the same crash on it."""
