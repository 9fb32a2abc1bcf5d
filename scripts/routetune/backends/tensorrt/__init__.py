"""TensorRT through its Python API. `backend` imports without TensorRT, PyCUDA or a driver."""
