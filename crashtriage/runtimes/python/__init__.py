"""CPython, its bindings, and the tools that run Python code."""
