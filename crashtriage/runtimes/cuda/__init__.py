"""CUDA, its driver and its libraries."""
