"""Secrets never reach the store, and names never reach a report."""
