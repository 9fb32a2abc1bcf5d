"""The memory behind an execution context's inputs and outputs."""

from dataclasses import dataclass
from typing import Any

import pycuda.driver as cuda
import tensorrt as trt

from routetune.backends.gpu.memory import Buffer, DeviceBuffer, HostBuffer
from routetune.backends.tensorrt.dtypes import DType, byte_count, from_bytes, numpy_type, to_bytes
from routetune.backends.tensorrt.library import LOG
from routetune.errors import RouteError
from routetune.model.tensors import Tensors

Shape = tuple[int, ...]


class _Allocator(trt.IOutputAllocator):
    """TensorRT calls it during a launch, for an output whose shape depends on the data."""

    def __init__(self, buffer: Buffer) -> None:
        trt.IOutputAllocator.__init__(self)
        self._buffer = buffer
        self.shape: Shape | None = None

    def reallocate_output(self, name: str, memory: int, size: int, alignment: int) -> int:
        try:
            return self._buffer.reserve(size)
        except cuda.Error as error:  # no exception gets through TensorRT; null fails the launch
            LOG.log(trt.ILogger.Severity.ERROR, f"No {size} bytes for output '{name}': {error}")
            return 0

    def reallocate_output_async(
        self, name: str, memory: int, size: int, alignment: int, stream: int
    ) -> int:
        return self.reallocate_output(name, memory, size, alignment)

    def notify_shape(self, name: str, shape: Any) -> None:
        self.shape = tuple(shape)


@dataclass
class _Port:
    name: str
    dtype: DType
    buffer: Buffer
    shape: Shape | None = None  # of an output; None where only a launch can tell
    allocator: _Allocator | None = None


class Bindings:
    def __init__(self, engine: Any, context: Any, stream: Any) -> None:
        self._context = context
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        inputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]

        def port(name: str) -> _Port:
            on_host = engine.get_tensor_location(name) == trt.TensorLocation.HOST
            on_host = on_host or engine.is_shape_inference_io(name)
            dtype = numpy_type(name, engine.get_tensor_dtype(name).name)
            return _Port(name, dtype, (HostBuffer if on_host else DeviceBuffer)(stream))

        self._inputs = {name: port(name) for name in inputs}
        self._outputs = [port(name) for name in names if name not in self._inputs]
        for output in self._outputs:
            # An output that is updated in place, as a key-value cache is, must share its input's.
            if hasattr(engine, "get_aliased_input_tensor") and (
                alias := engine.get_aliased_input_tensor(output.name)
            ):
                output.buffer = self._inputs[alias].buffer

    @property
    def data_dependent(self) -> bool:
        """Whether an output's shape is known only once the engine has run."""
        return any(port.shape is None for port in self._outputs)

    def bind(self, inputs: Tensors) -> None:
        """Copies the inputs in, and makes room for the outputs."""
        for name, port in self._inputs.items():
            shape = inputs[name].shape
            if tuple(self._context.get_tensor_shape(name)) != shape:
                _require(self._context.set_input_shape(name, shape), f"'{name}' at {shape}")
            self._point(port, port.buffer.write(to_bytes(name, inputs[name], port.dtype)))
        self._infer_shapes()
        for port in self._outputs:
            self._make_room(port)
        if any(isinstance(port.buffer, HostBuffer) for port in self._outputs):
            self._infer_shapes()  # this is what writes such an output, now that it has an address

    def read(self) -> Tensors:
        """The outputs of the last launch."""
        outputs = {}
        for port in self._outputs:
            shape = port.shape
            if shape is None and port.allocator is not None:
                shape = port.allocator.shape
            if shape is None:
                raise RouteError(f"TensorRT did not tell the shape of output '{port.name}'.")
            content = port.buffer.read(byte_count(shape, port.dtype))
            outputs[port.name] = from_bytes(content, shape, port.dtype)
        return outputs

    def free(self) -> None:
        self._context = None
        for port in (*self._inputs.values(), *self._outputs):
            port.buffer.free()

    def _infer_shapes(self) -> None:
        try:
            unknown = self._context.infer_shapes()
        except RuntimeError as error:
            raise RouteError(f"The inputs' shapes do not fit together: {LOG.reason()}") from error
        if unknown:
            raise RouteError(f"TensorRT lacks the shape or values of {', '.join(unknown)}.")

    def _make_room(self, port: _Port) -> None:
        shape = tuple(self._context.get_tensor_shape(port.name))
        port.shape = None if -1 in shape else shape
        if port.shape is not None:
            self._point(port, port.buffer.reserve(byte_count(shape, port.dtype)))
        elif port.allocator is None:
            port.allocator = _Allocator(port.buffer)
            attached = self._context.set_output_allocator(port.name, port.allocator)
            _require(attached, f"an allocator for '{port.name}'")

    def _point(self, port: _Port, address: int) -> None:
        _require(self._context.set_tensor_address(port.name, address), f"memory for '{port.name}'")


def _require(accepted: bool, what: str) -> None:
    if not accepted:
        raise RouteError(f"TensorRT refuses {what}: {LOG.reason()}")
