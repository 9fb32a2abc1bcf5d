"""FP16 and BF16, as strongly typed graphs that keep the types of their inputs and outputs."""

from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from routetune.model.graph import opset_of, subgraphs_of
from routetune.model.parts.flow import Flow, defined_in, made_by
from routetune.model.parts.join import fresh, rename
from routetune.model.parts.weights import self_contained
from routetune.model.tensors import dtype_named
from routetune.space.precision import KEEP, KINDS

# A mask's "minus infinity" is cut down to this, which leaves room to add a score and another mask.
_MASKED = {"float16": -30_000.0, "bfloat16": -1e38}
_KEPT = {*DEFAULT_OP_BLOCK_LIST, "Resize"}
_QDQ = ("QuantizeLinear", "DequantizeLinear")


def nodes_of_kind(
    flow: Flow, floats: Mapping[str, str], kind: str, refused: Collection[str]
) -> set[int]:
    """Masks and shapes stay as they are. A node that has no kind yet takes its first input's."""
    known, nodes = dict(floats), set()
    for at in flow.trunk:
        node = flow.nodes[at]
        own = known.setdefault(made_by(node)[0], known.get(next(iter(flow.reads[at]), ""), KEEP))
        if own == kind and node.op_type not in (*_QDQ, *refused):
            nodes |= {at} if _supports_16_bits(flow, at, KINDS[kind].dtype) else set()
    return nodes


def with_their_qdq(flow: Flow, nodes: set[int]) -> set[int]:
    """Q/DQ goes with all the nodes that read it, or they all stay in float32.

    A builder fuses them, and refuses an operator whose two operands have scales of two types.
    """
    pairs = {at for at in flow.working if flow.nodes[at].op_type in _QDQ}
    links = [
        (at, reader)
        for at in pairs
        for reader in flow.readers[flow.nodes[at].output[0]]
        if flow.nodes[reader].op_type not in ("Shape", "Size")
    ]
    if not links:
        return nodes
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(flow.nodes),) * 2)
    groups = connected_components(graph, directed=False)[1]
    members = {at for link in links for at in link} - pairs
    whole = {groups[at] for at in members} - {groups[at] for at in members - nodes}
    return (nodes - members) | {at for at in pairs | members if groups[at] in whole}


def _supports_16_bits(flow: Flow, at: int, dtype: str) -> bool:
    node, opset = flow.nodes[at], opset_of(flow.model)
    if node.op_type in _KEPT or any(subgraphs_of(node)) or not onnx.defs.has(node.op_type, opset):
        return False
    types = {flow.element_type(name) for name in (*flow.reads[at], *made_by(node))}
    if node.domain or TensorProto.FLOAT not in types or types & {0, TensorProto.FLOAT16}:
        return False
    schema = onnx.defs.get_schema(node.op_type, opset)
    allowed = {one.type_param_str: one.allowed_type_strs for one in schema.type_constraints}
    for formals, names in ((schema.inputs, node.input), (schema.outputs, node.output)):
        for place, name in enumerate(names):
            formal = formals[min(place, len(formals) - 1)].type_str  # the last may repeat
            is_float = flow.element_type(name) == TensorProto.FLOAT
            if is_float and f"tensor({dtype})" not in allowed.get(formal, ()):
                return False
    return True


def to_16_bits(model: onnx.ModelProto, dtype: str, masks: set[str]) -> onnx.ModelProto:
    """Converts every node. `masks` are inputs that may stand for infinity with a huge number."""
    self_contained(model)
    del model.graph.value_info[:]
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name in ("value_float", "value_floats"):  # the converter sees only tensors
            array = np.array(helper.get_attribute_value(attribute), np.float32)
            attribute.CopyFrom(helper.make_attribute("value", numpy_helper.from_array(array)))
    floats = [(name, t) for name, t in _tensors(model) if t.data_type == TensorProto.FLOAT]
    exact = {name: numpy_helper.to_array(tensor) for name, tensor in floats}
    model = convert_float_to_float16(model, keep_io_types=True)
    del model.graph.value_info[:]
    # The converter knows only FP16, and clamps at both ends of its range. Its casts are in the
    # right places, so they are retargeted, and the constants are rounded afresh.
    narrow = helper.np_dtype_to_tensor_dtype(dtype_named(dtype))
    for name, tensor in _tensors(model):
        if tensor.data_type == TensorProto.FLOAT16 and name in exact:
            array = exact[name].astype(dtype_named(dtype))
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT16:
            attribute.i = narrow
    _clip(model.graph, masks, _MASKED[dtype])
    return model


def _tensors(model: onnx.ModelProto) -> list[tuple[str, TensorProto]]:
    graph = model.graph
    inline = [(n.output[0], a.t) for n in graph.node for a in n.attribute if a.HasField("t")]
    return [*((tensor.name, tensor) for tensor in graph.initializer), *inline]


def _clip(graph: onnx.GraphProto, masks: set[str], least: float) -> None:
    """A row that is masked throughout would otherwise be all infinite, and its softmax NaN."""
    taken = defined_in(graph)
    floor = fresh("least_mask", taken)
    graph.initializer.append(numpy_helper.from_array(np.array(least, np.float32), floor))
    clipped = {v.name: fresh(f"{v.name}/Max", taken) for v in graph.input if v.name in masks}
    for node in graph.node:
        rename(node, clipped)
    graph.node.extend(helper.make_node("Max", [old, floor], [new]) for old, new in clipped.items())
