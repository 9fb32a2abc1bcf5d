"""Tunes an OpenCL kernel, through PyOpenCL."""
