"""What the runtimes that load ONNX models have in common."""
