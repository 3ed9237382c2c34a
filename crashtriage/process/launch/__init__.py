"""Start a program, pass its output through, and hold it at a crash."""
