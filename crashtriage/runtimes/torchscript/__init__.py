"""TorchScript: libtorch's IR and its interpreter."""
