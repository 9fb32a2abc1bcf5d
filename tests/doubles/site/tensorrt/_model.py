"""What the double knows of an ONNX model, and how it runs one."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx
from fake_gpu import gpu
from onnx import TensorProto, helper, numpy_helper

from tensorrt._common import DataType

_TYPES = {
    TensorProto.FLOAT: DataType.FLOAT,
    TensorProto.FLOAT16: DataType.HALF,
    TensorProto.BFLOAT16: DataType.BF16,
    TensorProto.FLOAT8E4M3FN: DataType.FP8,
    TensorProto.FLOAT4E2M1: DataType.FP4,
    TensorProto.INT64: DataType.INT64,
    TensorProto.INT32: DataType.INT32,
    TensorProto.INT8: DataType.INT8,
    TensorProto.INT4: DataType.INT4,
    TensorProto.UINT8: DataType.UINT8,
    TensorProto.BOOL: DataType.BOOL,
}
_SETS_SHAPE = {"Reshape": [1], "Expand": [1], "ConstantOfShape": [0], "Range": [0, 1, 2]}


@dataclass
class Port:
    name: str
    declared: int  # the model's element type
    element: int  # the engine's
    dims: tuple
    on_host: bool

    @property
    def dtype(self):
        return _TYPES[self.element]

    def size(self, shape):
        if self.dtype in (DataType.INT4, DataType.FP4):
            return (math.prod(shape) + 1) // 2
        return math.prod(shape) * helper.tensor_dtype_to_np_dtype(self.element).itemsize

    def decode(self, content, shape):
        """ONNX lays out raw data as TensorRT does, so its code is a check on the product's."""
        tensor = TensorProto(data_type=self.element, dims=shape, raw_data=content)
        return numpy_helper.to_array(tensor).astype(helper.tensor_dtype_to_np_dtype(self.declared))

    def encode(self, array):
        typed = array.astype(helper.tensor_dtype_to_np_dtype(self.element))
        return np.frombuffer(numpy_helper.from_array(typed).raw_data, np.uint8)


class Model:
    def __init__(self, proto):
        self.proto = proto
        graph = proto.graph
        self.operators = [node.op_type for node in graph.node]
        self._on_host = {
            node.input[position]
            for node in graph.node
            for position in _SETS_SHAPE.get(node.op_type, ())
        }
        self._on_host |= {
            node.output[0]
            for node in graph.node
            if node.op_type == "Identity" and node.input[0] in self._on_host
        }
        weights = {weight.name for weight in graph.initializer}
        self.inputs = {v.name: self._port(v) for v in graph.input if v.name not in weights}
        self.outputs = {v.name: self._port(v) for v in graph.output}
        self.ports = self.inputs | self.outputs
        self.data_dependent = "NonZero" in self.operators

    def fault(self):
        for operator in self.operators:
            if not onnx.defs.has(operator):
                return f"INVALID_NODE: no plugin for {operator}"
        for port in self.ports.values():
            if port.element not in _TYPES:
                return f"UNSUPPORTED_NODE: the type of {port.name}"
        return None

    def run(self, feeds):
        return dict(zip(self.outputs, self._session.run(None, feeds), strict=True))

    @cached_property
    def _session(self):
        exotic = (DataType.BF16, DataType.FP8, DataType.FP4, DataType.INT4)
        if any(port.dtype in exotic for port in self.ports.values()):
            from onnx.reference import ReferenceEvaluator  # ONNX Runtime takes no such arrays

            return ReferenceEvaluator(self.proto)
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        content = self.proto.SerializeToString()
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])

    def _port(self, value):
        declared = element = value.type.tensor_type.elem_type
        if declared == TensorProto.DOUBLE:
            element = TensorProto.FLOAT
        if declared == TensorProto.INT64 and gpu.narrows_int64:
            element = TensorProto.INT32
        dims = value.type.tensor_type.shape.dim
        shape = tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in dims)
        return Port(value.name, declared, element, shape, value.name in self._on_host)
