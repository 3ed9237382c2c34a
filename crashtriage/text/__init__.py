"""Crashes in pasted issues, logs and traces."""
