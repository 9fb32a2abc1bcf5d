"""What an ONNX graph says of itself."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

import onnx
from onnx import helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from routetune.errors import ConfigError

_RANDOM = re.compile(r"Bernoulli|Multinomial|Random(Normal|Uniform)(Like)?")


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    dtype: str
    dims: tuple[int | str, ...] | None  # text for a dynamic dimension; None for an unknown rank


def inputs_of(model: onnx.ModelProto) -> list[Port]:
    """Those that a caller must give. Listed weights and optional inputs are left out."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [_port(value) for value in model.graph.input if value.name not in weights]


def optional_inputs(model: onnx.ModelProto) -> list[Port]:
    """Inputs with a stored value that a caller may override, so that none is a constant.

    Before IR version 4 every weight had to be listed as an input, and some exporters still do so.
    Among such a list, only single numbers are taken to be meant for the caller.
    """
    if model.ir_version < 4:
        return []
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in model.graph.initializer}
    listed = [value for value in model.graph.input if value.name in sizes]
    if len(listed) == len(sizes) and sum(size > 1 for size in sizes.values()) >= 2:
        listed = [value for value in listed if sizes[value.name] == 1]
    return [_port(value) for value in listed]


def outputs_of(model: onnx.ModelProto) -> list[Port]:
    """A sequence, a map or an optional is checked as one tensor of all its elements."""
    return [
        _port(value) if is_tensor(value.type) else Port(value.name, _element(value.type), None)
        for value in model.graph.output
    ]


def is_tensor(kind: onnx.TypeProto) -> bool:
    return kind.WhichOneof("value") in ("tensor_type", None)


def _element(kind: onnx.TypeProto) -> str:
    if is_tensor(kind):
        return dtype_name(kind.tensor_type.elem_type or onnx.TensorProto.FLOAT)
    if kind.HasField("map_type"):
        return _element(kind.map_type.value_type)
    return _element(
        (kind.sequence_type if kind.HasField("sequence_type") else kind.optional_type).elem_type
    )


def _port(value: onnx.ValueInfoProto) -> Port:
    if not is_tensor(value.type):
        raise ConfigError(f"The input '{value.name}' is a sequence, map or optional, not a tensor.")
    tensor = value.type.tensor_type
    dims = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in tensor.shape.dim
    )
    return Port(value.name, _element(value.type), dims if tensor.HasField("shape") else None)


def opset_of(model: onnx.ModelProto) -> int:
    return max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=1)


def dtype_name(element_type: int) -> str:
    if element_type == onnx.TensorProto.STRING:
        return "str"
    return str(helper.tensor_dtype_to_np_dtype(element_type).name)


def subgraphs_of(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def nodes_of(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Every node, with those in the bodies of If, Loop and functions."""
    waiting = [model.graph.node, *(function.node for function in model.functions)]
    while waiting:
        for node in waiting.pop():
            yield node
            waiting += [graph.node for graph in subgraphs_of(node)]


def random_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """A Dropout is random only in training mode, which its third input sets."""
    return [
        node
        for node in nodes_of(model)
        if _RANDOM.fullmatch(node.op_type) or (node.op_type == "Dropout" and any(node.input[2:]))
    ]


def weights_of(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from model.graph.initializer
    for node in nodes_of(model):
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        for graph in subgraphs_of(node):
            yield from graph.initializer


def external_weights(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return list(filter(uses_external_data, weights_of(model)))


def external_locations(model: onnx.ModelProto) -> list[str]:
    locations = {ExternalDataInfo(tensor).location for tensor in external_weights(model)}
    for location in map(PurePosixPath, locations):
        if location.is_absolute() or ".." in location.parts:
            raise ConfigError(f"The model names weights outside its own folder: {location}")
    return sorted(locations)
