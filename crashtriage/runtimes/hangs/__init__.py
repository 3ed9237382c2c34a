"""Hangs, whichever runtime they are in, and jobs of several ranks."""
