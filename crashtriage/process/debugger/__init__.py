"""gdb, driven through its machine interface."""
