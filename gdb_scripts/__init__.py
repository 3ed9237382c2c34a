"""Adapters that let gdb's own Python run the decoders."""
