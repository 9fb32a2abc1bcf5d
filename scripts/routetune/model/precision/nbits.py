"""Weight-only products as ONNX Runtime's MatMulNBits.

Its own fusion of DequantizeLinear misses a product that it has already made a Gemm.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from routetune.model.parts.flow import Flow, defined_in
from routetune.model.parts.join import fresh
from routetune.model.parts.weights import array_of
from routetune.model.precision.layout import BLOCK
from routetune.model.precision.qdq import in_blocks
from routetune.space.precision import KEEP, Kind

_DOMAIN = "com.microsoft"
_INT8_ARITHMETIC = 4  # each block of the activations is quantized too, as it runs


def with_nbits(model: onnx.ModelProto, kind: Kind) -> onnx.ModelProto:
    """Converts every MatMul, each of which has an initializer as its weights."""
    graph, bits = model.graph, int(kind.dtype.removeprefix("int"))
    stored, taken = {tensor.name: tensor for tensor in graph.initializer}, defined_in(graph)
    packed: dict[str, list[str]] = {}
    for node in (node for node in graph.node if node.op_type == "MatMul"):
        depth, width = (table := stored[node.input[1]]).dims
        if table.name not in packed:
            levels, scales = in_blocks(array_of(table), kind, KEEP)
            codes = (levels.T + 2 ** (bits - 1)).astype(np.uint8).reshape(width, -1, BLOCK)
            codes = codes[..., ::2] | codes[..., 1::2] << 4 if bits == 4 else codes
            packed[table.name] = [fresh(table.name, taken) for _ in range(2)]
            graph.initializer.extend(
                map(numpy_helper.from_array, (codes, scales.T), packed[table.name])
            )
        node.op_type, node.domain, node.input[1:] = "MatMulNBits", _DOMAIN, packed[table.name]
        given = {"K": depth, "N": width, "bits": bits, "block_size": BLOCK}
        given["accuracy_level"] = _INT8_ARITHMETIC
        node.attribute.extend(helper.make_attribute(*pair) for pair in given.items())
    import_contrib(model)
    return Flow(model).in_order()


def import_contrib(model: onnx.ModelProto) -> None:
    """Lets a model use ONNX Runtime's own operators."""
    if all(one.domain != _DOMAIN for one in model.opset_import):
        model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
