"""PyTorch's tensors, operators and dispatcher."""
