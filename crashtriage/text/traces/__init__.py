"""A small parser for each way that a crash gets printed."""
