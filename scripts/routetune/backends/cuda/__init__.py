"""Tunes a CUDA kernel, through nvcc and PyCUDA."""
