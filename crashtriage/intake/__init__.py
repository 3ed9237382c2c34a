"""Analyse files, folders and standard input: cores and texts alike, many at a time."""
