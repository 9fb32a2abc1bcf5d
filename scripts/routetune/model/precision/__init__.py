"""Lowers the precision of chosen nodes, with ONNX Runtime's converters and quantizers."""
