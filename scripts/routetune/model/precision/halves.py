"""FP16 and BF16, as strongly typed graphs that keep the types of their inputs and outputs."""

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16

from routetune.model.graph import opset_of, subgraphs_of
from routetune.model.parts.flow import Flow, defined_in, made_by
from routetune.model.parts.join import fresh, rename
from routetune.model.parts.weights import self_contained

# A mask's "minus infinity" is cut down to this, which leaves room to add a score to it.
_LARGEST_FP16 = 30_000.0
_LARGEST_BF16 = 3.38e38
_KEPT = {*DEFAULT_OP_BLOCK_LIST, "Resize", "QuantizeLinear", "DequantizeLinear"}


def can_halve(flow: Flow, at: int, dtype: str) -> bool:
    node, opset = flow.nodes[at], opset_of(flow.model)
    if node.op_type in _KEPT or any(subgraphs_of(node)) or not onnx.defs.has(node.op_type, opset):
        return False
    types = {flow.element_type(name) for name in (*flow.reads[at], *made_by(node))}
    if node.domain or TensorProto.FLOAT not in types or types & {0, TensorProto.FLOAT16}:
        return False
    limits = [
        c.allowed_type_strs for c in onnx.defs.get_schema(node.op_type, opset).type_constraints
    ]
    floats = [allowed for allowed in limits if "tensor(float)" in allowed]
    return bool(floats) and all(f"tensor({dtype})" in allowed for allowed in floats)


def halved(model: onnx.ModelProto, dtype: str, masks: set[str]) -> onnx.ModelProto:
    """Converts every node. `masks` are inputs that may stand for infinity with a huge number."""
    self_contained(model)
    del model.graph.value_info[:]
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name in ("value_float", "value_floats"):  # the converter sees only tensors
            array = np.array(helper.get_attribute_value(attribute), np.float32)
            attribute.CopyFrom(helper.make_attribute("value", numpy_helper.from_array(array)))
    exact = {name: numpy_helper.to_array(t) for name, t in _tensors(model) if dtype == "bfloat16"}
    model = convert_float_to_float16(model, max_finite_val=_LARGEST_FP16, keep_io_types=True)
    del model.graph.value_info[:]
    if dtype == "float16":
        _clip(model.graph, masks)
        return model
    # The converter knows only FP16. Its casts are in the right places, so they are retargeted.
    for name, tensor in _tensors(model):
        if tensor.data_type == TensorProto.FLOAT16:
            array = np.where(
                np.isinf(exact[name]), exact[name], exact[name].clip(-_LARGEST_BF16, _LARGEST_BF16)
            )
            tensor.CopyFrom(numpy_helper.from_array(array.astype(ml_dtypes.bfloat16), tensor.name))
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.BFLOAT16
    return model


def _tensors(model: onnx.ModelProto) -> list[tuple[str, TensorProto]]:
    graph = model.graph
    inline = [(n.output[0], a.t) for n in graph.node for a in n.attribute if a.HasField("t")]
    return [*((tensor.name, tensor) for tensor in graph.initializer), *inline]


def _clip(graph: onnx.GraphProto, masks: set[str]) -> None:
    """A row that is masked throughout would otherwise be all infinite, and its softmax NaN."""
    taken = defined_in(graph)
    floor = fresh("least_fp16", taken)
    graph.initializer.append(numpy_helper.from_array(np.array(-_LARGEST_FP16, np.float32), floor))
    clipped = {v.name: fresh(f"{v.name}/Max", taken) for v in graph.input if v.name in masks}
    for node in graph.node:
        rename(node, clipped)
    graph.node.extend(helper.make_node("Max", [old, floor], [new]) for old, new in clipped.items())
