"""Products with int8 weights, whose activations are quantized as the model runs.

The graph is the one that ONNX Runtime's `quantize_dynamic` makes, and that its optimizer fuses.
That function quantizes one column at a time in Python, which is slower than all else in a build.
"""

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from routetune.model.parts.flow import Flow, defined_in
from routetune.model.parts.join import fresh
from routetune.model.parts.weights import array_of
from routetune.model.tensors import Array


def with_integer_products(model: onnx.ModelProto, seven_bits: bool) -> onnx.ModelProto:
    """Converts every MatMul that has an initializer as its weights."""
    graph = model.graph
    stored, taken = {tensor.name: tensor for tensor in graph.initializer}, defined_in(graph)
    quantized: dict[str, list[str]] = {}  # each tensor's levels, scale and zero point
    nodes: list[NodeProto] = []

    def add(operator: str, *inputs: str, outputs: int = 1, **attributes: int) -> list[str]:
        names = [fresh(f"{inputs[0]}/{operator}", taken) for _ in range(outputs)]
        nodes.append(helper.make_node(operator, inputs, names, names[0], **attributes))  # type: ignore[arg-type]
        return names

    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in stored:
            nodes.append(NodeProto.FromString(node.SerializeToString()))
            continue
        source, table = node.input
        if source not in quantized:
            quantized[source] = add("DynamicQuantizeLinear", source, outputs=3)
        if table not in quantized:
            arrays = _by_column(array_of(stored[table]), 64 if seven_bits else 127)
            quantized[table] = [fresh(table, taken) for _ in arrays]
            graph.initializer.extend(map(numpy_helper.from_array, arrays, quantized[table]))
        levels, scales, zeros = zip(quantized[source], quantized[table], strict=True)
        sums = add("Cast", *add("MatMulInteger", *levels, *zeros), to=TensorProto.FLOAT)
        add("Mul", *sums, *add("Mul", *scales))
        nodes[-1].output[0] = node.output[0]
    del graph.node[:]
    graph.node.extend(nodes)
    return Flow(model).in_order()


def _by_column(weights: Array, largest: int) -> tuple[Array, Array, Array]:
    """A scale for each column is several times more accurate than one for all, and as fast."""
    scales = np.abs(weights).max(axis=0, initial=0) / np.float32(largest)
    scales[scales < np.finfo(np.float32).tiny] = 1
    return (weights / scales).round().astype(np.int8), scales, np.zeros(len(scales), np.int8)
