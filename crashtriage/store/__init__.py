"""Crashes on disk: immutable records, the team's marks, and an index that can always be rebuilt."""
