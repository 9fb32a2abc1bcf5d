"""Memory, timing and health of an NVIDIA GPU, for any back end that runs CUDA in this process.

`device` and `watch` import without PyCUDA or a driver. Open the device before importing the rest.
"""
