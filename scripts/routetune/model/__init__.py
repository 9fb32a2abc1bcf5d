"""ONNX models: their files, inputs and reference outputs."""
