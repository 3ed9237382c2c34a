"""XLA, the compiler behind JAX, TensorFlow and PyTorch/XLA."""
