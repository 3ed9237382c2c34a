"""Triton, the compiler of GPU kernels."""
