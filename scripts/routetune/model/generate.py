"""Makes inputs that are seeded and valid for the model."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import onnx

from routetune.errors import ConfigError
from routetune.model.graph import Port, nodes_of
from routetune.model.shapes import Shape
from routetune.model.tensors import Array, Tensors, dtype_named

# Operators that hand on the values of their first input.
_PASSES_ON = {
    *("Cast", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split"),
    *("Squeeze", "Tile", "Transpose", "Unsqueeze"),
}
# The inputs, by position, whose values set the shape of the result.
_SETS_SHAPE = {
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (2, 3),
    "Tile": (1,),
    "TopK": (1,),
}

# The same, where the result's shape or the work done follows from the values less directly.
_STEERS = _SETS_SHAPE | {
    "Compress": (1,),
    "If": (0,),
    "Loop": (0, 1),
    "NonMaxSuppression": (0, 1, 2, 3, 4),
    "NonZero": (0,),
    "Unique": (0,),
}
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Min", "Max")
_READS_SHAPE_ONLY = ("EyeLike", "RandomNormalLike", "RandomUniformLike", "Shape", "Size")


def _passes_on(node: onnx.NodeProto, position: int) -> bool:
    return node.op_type == "Concat" or (node.op_type in _PASSES_ON and position == 0)


class Generator:
    def __init__(self, model: onnx.ModelProto, ports: Sequence[Port]) -> None:
        self._ports = ports
        self._readers: dict[str, list[tuple[onnx.NodeProto, int]]] = defaultdict(list)
        self._dims = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
        for node in nodes_of(model):
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))
            if node.op_type == "Constant" and node.attribute[0].HasField("t"):
                self._dims[node.output[0]] = list(node.attribute[0].t.dims)

    def sample(self, shapes: Mapping[str, Shape], given: Tensors, seed: int) -> Tensors:
        random = np.random.default_rng(seed)
        return {
            port.name: given[port.name]
            if port.name in given
            else np.asarray(self._values(port, shapes, random)).astype(dtype_named(port.dtype))
            for port in self._ports
        }

    def _values(
        self, port: Port, shapes: Mapping[str, Shape], random: np.random.Generator
    ) -> Array:
        shape, uses = shapes[port.name], list(self._uses(port.name))
        for node, position in uses:
            if position in _SETS_SHAPE.get(node.op_type, ()):
                raise ConfigError(
                    f"The values of input '{port.name}' set a shape (in {node.op_type}), so they "
                    f"cannot be made up. Give real `inputs:`, or add `values: {{{port.name}: "
                    "[...]}`."
                )
            if "int" in port.dtype and node.op_type == "Equal" and self._branches(node.output[0]):
                raise ConfigError(
                    f"The value of input '{port.name}' picks a branch (in If), so it cannot be "
                    f"made up. Give real `inputs:`, or add `values: {{{port.name}: ...}}`."
                )
        if port.dtype == "str":
            raise ConfigError(f"Input '{port.name}' is text. Give real `inputs:` or `values:`.")
        sizes = [size for use in uses if (size := self._table_size(*use, shapes))]
        if sizes:
            dtype = dtype_named(port.dtype)
            most = int(np.iinfo(dtype).max) if dtype.kind in "iu" else 8
            return random.integers(0, min(*sizes, most), shape)
        if "mask" in port.name.lower():
            return np.ones(shape)
        if "float" in port.dtype:
            positive = "e8m0" in port.dtype or any(n.op_type in ("Log", "Sqrt") for n, _ in uses)
            return random.uniform(0.01 if positive else -1, 1, shape)
        # An index that could not be traced to its table is safest as 0 or 1.
        return random.integers(0, {"uint8": 256, "int8": 128}.get(port.dtype, 2), shape)

    def steers(self, name: str) -> bool:
        """Whether an input's values affect how much work the model does."""
        reach = self._uses(name, lambda node, _: node.op_type not in _READS_SHAPE_ONLY)
        return any(position in _STEERS.get(node.op_type, ()) for node, position in reach)

    def sets_a_shape(self, name: str) -> bool:
        """Whether an input's values are the shape of some operator's result."""
        reach = self._uses(name, lambda n, at: _passes_on(n, at) or n.op_type in _ARITHMETIC)
        return any(position in _SETS_SHAPE.get(node.op_type, ()) for node, position in reach)

    def _branches(self, condition: str) -> bool:
        return any(node.op_type == "If" for node, _ in self._uses(condition))

    def _uses(
        self, name: str, follows: Callable[[onnx.NodeProto, int], bool] = _passes_on
    ) -> Iterator[tuple[onnx.NodeProto, int]]:
        """Where an input's values are read, however they were reshaped on the way."""
        waiting, seen = [name], {name, ""}
        while waiting:
            for node, position in self._readers[waiting.pop()]:
                yield node, position
                if follows(node, position):
                    waiting += [output for output in node.output if output not in seen]
                    seen.update(node.output)

    def _table_size(
        self, node: onnx.NodeProto, position: int, shapes: Mapping[str, Shape]
    ) -> int | None:
        if position != 1 or not node.op_type.startswith(("Gather", "Scatter")):
            return None
        dims = self._dims.get(node.input[0], shapes.get(node.input[0]))
        if not dims:
            return None
        axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
        return int(min(dims) if node.op_type.endswith("ND") else dims[axis])
