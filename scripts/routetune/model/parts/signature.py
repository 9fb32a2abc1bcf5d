"""A digest of what some nodes compute, whatever their names and the values of their weights."""

import math
from collections import ChainMap
from collections.abc import Iterable, MutableMapping

from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, numpy_helper

from routetune.files import digest
from routetune.model.parts.flow import SMALL, Flow

Labels = MutableMapping[str, str]


class Signatures:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._constants: Labels = {name: _tensor(t) for name, t in flow.weights.items()}
        for node in flow.nodes:
            if flow.constants.intersection(node.output):
                _label(node, self._constants)

    def of(self, nodes: Iterable[int]) -> str:
        labels: Labels = ChainMap({}, self._constants)
        outside, made = 0, []
        for at in nodes:
            for name in self._flow.reads[at]:
                if name not in labels:
                    labels[name] = f"input {(outside := outside + 1)}"
            made.append(_label(self._flow.nodes[at], labels))
        return digest(sorted(made))


def _label(node: NodeProto, labels: Labels) -> str:
    """Names the node's outputs by how they are made."""
    inputs = [labels.get(name, "") for name in node.input]
    attributes = {attribute.name: _attribute(attribute, labels) for attribute in node.attribute}
    # Exporters write a weight in either of these ways, above all where two happen to be equal.
    if node.op_type == "Identity":
        label = labels[node.output[0]] = inputs[0]
    elif node.op_type == "Constant" and "value" in attributes:
        label = labels[node.output[0]] = attributes["value"]
    else:
        label = digest([node.domain, node.op_type, attributes, inputs])
        labels.update({name: f"{label} {at}" for at, name in enumerate(node.output) if name})
    return label


def _attribute(attribute: AttributeProto, labels: Labels) -> str:
    if attribute.HasField("g"):
        return _body(attribute.g, labels)
    if attribute.HasField("t"):
        return _tensor(attribute.t)
    return bytes(attribute.SerializeToString()).hex()


def _body(graph: GraphProto, outer: Labels) -> str:
    own = {value.name: f"argument {at}" for at, value in enumerate(graph.input)}
    labels: Labels = ChainMap(own | {t.name: _tensor(t) for t in graph.initializer}, outer)
    for node in graph.node:
        _label(node, labels)
    return digest([labels.get(output.name, "") for output in graph.output])


def _tensor(tensor: TensorProto) -> str:
    """A few whole numbers are shapes or axes, and so belong to the structure."""
    structural = tensor.data_type in (TensorProto.INT64, TensorProto.INT32)
    readable = math.prod(tensor.dims) <= SMALL and not tensor.external_data
    values = numpy_helper.to_array(tensor).tolist() if structural and readable else ""
    return f"{tensor.data_type} {list(tensor.dims)} {values}"
