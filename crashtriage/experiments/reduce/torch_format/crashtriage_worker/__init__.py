"""Runs under the user's Python, which may not have crashtriage. It imports only torch and the standard library."""
