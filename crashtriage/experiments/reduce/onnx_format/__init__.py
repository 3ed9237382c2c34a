"""ONNX models, cut with the onnx package in this process."""
