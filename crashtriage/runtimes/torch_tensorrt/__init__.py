"""Torch-TensorRT, with its TorchScript and Dynamo frontends."""
