"""Lists a model's parts and their heavy operators, with the kinds that each can take."""

import math
from collections.abc import Mapping, Sequence

from onnx import ModelProto, NodeProto, helper

from routetune.model.parts.cuts import cut
from routetune.model.parts.flow import Flow, made_by
from routetune.model.precision.placement import PATCHES, RESIDUAL, Site, sites_of
from routetune.model.precision.ranges import MOVES
from routetune.model.precision.target import Target
from routetune.space.precision import KEEP, KINDS, ROOT, Layout, Operator, Part

BLOCK = 64  # weights that share a scale, where activations are not quantized
_TILE = 16  # a tensor core's 8-bit operands come in rows of this many
_FP8_FILTER = 32  # the most positions in a filter for which there are FP8 kernels
_FEW_ROWS = 32  # up to here, a product waits for its weights and not for its arithmetic
_FUSED_HEADS, _FUSED_KEYS = (16, 32, 64), 512  # the sizes that a fused int8 attention takes

Shapes = Mapping[str, Sequence[int]]


def layout_of(model: ModelProto, target: Target, shapes: Shapes | None = None) -> Layout:
    """`shapes` are those of the products' inputs when the model is timed, where they are known."""
    flow = Flow(model)
    lowerable, listed = set(flow.lowerable), []
    sites = sites_of(flow) if target.inputs_only else []
    for number, part in enumerate(cut(flow)):
        knob, inside = f"{ROOT}:{number}", set(part.nodes)
        operators = [
            _operator(flow, at, f"{knob}.{place}", target, shapes or {})
            for place, at in enumerate(at for at in part.nodes if at in lowerable)
        ]
        usable = [operator for operator in operators if operator.kinds]
        quantizable = {one.tensor for one in usable if "int8" in one.kinds}
        placements: dict[str, str] = {}
        for site in (site for site in sites if site.at in inside and site.operator in quantizable):
            placements.setdefault(site.name, _default(flow, site, shapes or {}))
        listed.append(Part(knob, part.signature, len(part.nodes), usable, placements))
    return Layout(list(target.kinds), listed, "fp16" if "fp16" in target.kinds else KEEP)


def attributes_of(node: NodeProto) -> dict[str, int]:
    return {one.name: helper.get_attribute_value(one) for one in node.attribute}


def is_product(flow: Flow, at: int) -> bool:
    """Whether it is rows times a matrix, with or without a bias."""
    given = attributes_of(node := flow.nodes[at])
    plain = given.get("alpha", 1) == given.get("beta", 1) == 1 and not given.get("transA")
    return (
        node.op_type in ("MatMul", "Gemm") and plain and len(flow.dims(flow.operands(at)[1])) == 2
    )


def _operator(flow: Flow, at: int, knob: str, target: Target, shapes: Shapes) -> Operator:
    node, product, (source, table) = flow.nodes[at], is_product(flow, at), flow.operands(at)
    dims, turned = flow.dims(table), at in flow.weights_first
    type_ = "MatMul" if product else node.op_type
    quantizable = type_ in (*target.dynamic, *target.calibrated)
    quantizable &= product or node.op_type not in ("MatMul", "Gemm")
    quantizable &= not (target.inputs_only and _is_quantized(flow, node))

    def has(name: str) -> bool:
        kind = KINDS[name]
        if not kind.quantized:
            return node.op_type not in target.refused.get(name, ())
        if kind.weights_only:
            depth = dims[attributes_of(node).get("transB", turned)]
            return quantizable and product and depth > 0 and depth % BLOCK == 0
        if name == "fp8":
            return quantizable and node.op_type != "ConvTranspose"
        return quantizable and (product or not (kind.smooth or kind.rows))

    kinds = list(filter(has, target.kinds))
    rows = (
        math.prod(shapes[source]) // max(shapes[source][-1 - turned], 1)
        if source in shapes
        else None
    )
    # ONNX Runtime's weight-only kernels are for few rows too. OpenVINO's serve any number.
    judged = [
        k for k in kinds if not target.on_cpu and (target.inputs_only or KINDS[k].weights_only)
    ]
    slowed = [kind for kind in judged if _is_slowed(node, dims, rows, kind)]
    dynamic = type_ in target.dynamic
    return Operator(knob, node.op_type, made_by(node)[0], math.prod(dims), kinds, dynamic, slowed)


def _default(flow: Flow, site: Site, shapes: Shapes) -> str:
    if site.name == RESIDUAL:  # a transformer's has outliers, which 8 bits serve badly
        return "on" if "Conv" in flow.nodes[flow.maker[site.operator]].op_type else "off"
    if site.name == PATCHES:
        return "auto"
    queries, keys = (shapes.get(name, (0, 0)) for name in flow.nodes[site.at].input)
    fuses = min(len(queries), len(keys)) > 1 and queries[-1] in _FUSED_HEADS
    return "auto" if fuses and queries[-2] > 1 and keys[-1] <= _FUSED_KEYS else "off"


def _is_quantized(flow: Flow, node: NodeProto) -> bool:
    """Whether its author has put Q/DQ on it already."""
    waiting = list(node.input[:2])
    while waiting:
        if (at := flow.maker.get(name := waiting.pop())) is not None:
            if flow.nodes[at].op_type == "DequantizeLinear":
                return True
            moved = name in flow.constants or flow.nodes[at].op_type in MOVES
            waiting += flow.reads[at] if moved else []
    return False


def _is_slowed(node: NodeProto, dims: list[int], rows: int | None, name: str) -> bool:
    """Whether a GPU runs it no faster in this kind than in 16 bits, to judge by its shapes."""
    kind = KINDS[name]
    if not kind.quantized:
        return False
    if kind.weights_only:
        return rows is not None and rows > _FEW_ROWS
    if len(dims) == 2:  # with one row, it does not run on the tensor cores
        return rows == 1 or min(dims) < _TILE
    channels, groups = dims[:2], attributes_of(node).get("group", 1)
    if name == "fp8":
        return any(count % _TILE for count in channels) or math.prod(dims[2:]) > _FP8_FILTER
    if groups > 1 and min(channels) < _TILE:  # depthwise kernels take 8 channels at a time
        return dims[0] % 8 != 0 or min(dims[2:]) < 3
    return min(channels) < _TILE and (max(channels) < _TILE or all(n % 8 for n in channels))
