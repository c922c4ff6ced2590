"""Window → model. Importing this package loads neither NumPy nor ONNX Runtime."""
