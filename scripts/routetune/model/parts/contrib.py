"""Infers types after ONNX Runtime's own operators, at which ONNX's inference stops."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import onnx
from onnx import NodeProto, TensorProto, TypeProto, helper

from routetune.model.graph import opset_of, subgraphs_of


def complete_types(
    model: onnx.ModelProto, nodes: Sequence[NodeProto], types: dict[str, TypeProto]
) -> None:
    """Adds to `types` in one pass. `nodes` are in topological order."""
    opset = opset_of(model)
    for node in nodes:
        given = {name: types.get(name) for name in node.input if name}
        missing = [name for name in node.output if name and name not in types]
        if not missing or None in given.values() or any(subgraphs_of(node)):
            continue
        found: dict[str, TypeProto] = {}
        if node.domain:
            found = _by_constraints(node, types)
        elif onnx.defs.has(node.op_type, opset):
            schema, inputs = onnx.defs.get_schema(node.op_type, opset), {n: types[n] for n in given}
            with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
                found = onnx.shape_inference.infer_node_outputs(schema, node, inputs)
        types |= {n: found[n] for n in missing if n in found and found[n].tensor_type.elem_type}


def _by_constraints(node: NodeProto, types: dict[str, TypeProto]) -> dict[str, TypeProto]:
    """An output has the type of an input with the same type variable, or the only one allowed."""
    if (schema := _schemas().get((node.domain, node.op_type))) is None:
        return {}
    inputs = zip(schema.inputs, node.input, strict=False)
    bound = {formal.typeStr: types[name].tensor_type.elem_type for formal, name in inputs if name}
    found = {}
    for formal, name in zip(schema.outputs, node.output, strict=False):
        element = bound.get(formal.typeStr, 0)
        if not element and len(formal.types) == 1:
            element = getattr(TensorProto, min(formal.types)[len("tensor(") : -1].upper(), 0)
        found[name] = helper.make_tensor_type_proto(element, None)
    return found


@cache
def _schemas() -> dict[tuple[str, str], Any]:
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    return {(schema.domain, schema.name): schema for schema in get_all_operator_schema()}
