"""Run a command again to see whether it is the same crash, and shrink a model with that test."""
