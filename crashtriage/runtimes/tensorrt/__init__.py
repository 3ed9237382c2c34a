"""TensorRT, with Myelin and its ONNX parser."""
