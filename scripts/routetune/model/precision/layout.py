"""Lists a model's parts and their heavy operators, with the kinds that each can take."""

import math

from onnx import ModelProto, NodeProto, helper

from routetune.model.parts.cuts import cut
from routetune.model.parts.flow import Flow
from routetune.model.precision.target import Target
from routetune.space.precision import KINDS, ROOT, Layout, Operator, Part


def layout_of(model: ModelProto, target: Target) -> Layout:
    flow = Flow(model)
    lowerable, listed = set(flow.lowerable), []
    for number, part in enumerate(cut(flow)):
        knob = f"{ROOT}:{number}"
        nodes = [flow.nodes[at] for at in part.nodes if at in lowerable]
        operators = [
            _operator(flow, node, f"{knob}.{place}", target) for place, node in enumerate(nodes)
        ]
        usable = [operator for operator in operators if operator.kinds]
        listed.append(Part(knob, part.signature, len(part.nodes), usable))
    return Layout(list(target.kinds), listed)


def is_product(flow: Flow, node: NodeProto) -> bool:
    """Whether it is rows times a matrix, with or without a bias."""
    given = {one.name: helper.get_attribute_value(one) for one in node.attribute}
    plain = given.get("alpha", 1) == given.get("beta", 1) == 1 and not given.get("transA")
    return node.op_type in ("MatMul", "Gemm") and plain and len(flow.dims(node.input[1])) == 2


def _operator(flow: Flow, node: NodeProto, knob: str, target: Target) -> Operator:
    product = is_product(flow, node)
    type_ = "MatMul" if product else node.op_type
    quantized = type_ in (*target.dynamic, *target.calibrated)
    quantized &= product or node.op_type not in ("MatMul", "Gemm")

    def has(name: str) -> bool:
        kind = KINDS[name]
        return kind.dtype != "int8" or (quantized and (product or not (kind.smooth or kind.rows)))

    weights = math.prod(flow.dims(node.input[1]))
    kinds = list(filter(has, target.kinds))
    return Operator(knob, node.op_type, node.output[0], weights, kinds, type_ in target.dynamic)
