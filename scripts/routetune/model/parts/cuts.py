"""Chooses where to cut a model.

A model is cut only where its trunk, the nodes downstream of a weight, narrows to one tensor. So a
residual block stays whole. The stretches between those places are then grouped, so that each repeat
of a layer becomes one part.
"""

import math
from bisect import bisect_left, bisect_right
from collections import ChainMap, defaultdict
from collections.abc import Iterable, MutableMapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, numpy_helper

from routetune.files import digest
from routetune.model.parts.flow import SMALL, Flow, made_by

_LONGEST_REPEAT = 64  # stretches
Labels = MutableMapping[str, str]


@dataclass(frozen=True)
class Part:
    nodes: list[int]  # places in the flow, without the constants
    signature: str  # equal for parts of one structure


def cut(flow: Flow) -> list[Part]:
    signatures = _Signatures(flow)
    stretches = _stretches(flow, flow.trunk)
    heavy = set(flow.heavy)
    weights = [len(heavy.intersection(stretch)) for stretch in stretches]
    starts = sorted({0, *_starts([signatures.of(stretch) for stretch in stretches], weights)})
    owner = {
        at: bisect_right(starts, number) - 1
        for number, stretch in enumerate(stretches)
        for at in stretch
    }
    _place_the_rest(flow, owner)
    groups: dict[int, list[int]] = defaultdict(list)
    for at in flow.working:
        groups[owner[at]].append(at)
    ordered = _without_untyped_cuts(flow, [groups[number] for number in sorted(groups)])
    return [Part(nodes, signatures.of(nodes)) for nodes in ordered or [[]]]


def _stretches(flow: Flow, trunk: Sequence[int]) -> list[list[int]]:
    place = {at: number for number, at in enumerate(trunk)}
    changes = [0] * (len(trunk) + 1)  # in the number of tensors that are still to be read
    born = {name: place[at] for at in trunk for name in made_by(flow.nodes[at])}
    for at in flow.heavy:  # a residual link may start before the first weights
        born.setdefault(flow.operands(at)[0], place[at])
    for name, start in born.items():
        readers = [reader for reader in flow.readers[name] if reader in place]
        if readers and not _broadcast(flow, readers):
            changes[start] += 1
            changes[place[readers[-1]]] -= 1
    live = list(accumulate(changes))
    ends = [number + 1 for number in range(len(trunk)) if live[number] <= 1]
    return [list(trunk[start:end]) for start, end in pairwise([0, *ends])]


def _broadcast(flow: Flow, readers: Sequence[int]) -> bool:
    """Whether layer after layer reads a tensor alike, as with an encoder's output."""
    by_type = defaultdict(list)
    for reader in readers:
        by_type[flow.nodes[reader].op_type].append(bisect_left(flow.heavy, reader))
    return any(len(seen) > 1 and seen[-1] - seen[0] > 2 * len(seen) for seen in by_type.values())


def _starts(signatures: Sequence[str], weights: Sequence[int]) -> list[int]:
    """The stretches that begin a part. `weights` counts the heavy nodes of each."""
    starts, waiting = [], [(0, len(signatures))]
    while waiting:
        low, high = waiting.pop()
        if repeat := _best_repeat(signatures[low:high], weights[low:high]):
            first, period, times = repeat
            starts += [low + first + period * number for number in range(times)]
            waiting += [(low, low + first), (low + first + period * times, high)]
        elif low < high:
            # A light stretch, such as an activation, stays with the heavy one before it.
            starts += [low, *(number for number in range(low, high) if weights[number])]
    return starts


def _best_repeat(signatures: Sequence[str], weights: Sequence[int]) -> tuple[int, int, int] | None:
    """The start, period and count of the back-to-back repeat with the most heavy nodes."""
    before = [0, *accumulate(weights)]
    best, most = None, 0
    for period in range(1, min(_LONGEST_REPEAT, len(signatures) // 2) + 1):
        end = period
        for alike, run in groupby(map(str.__eq__, signatures, signatures[period:])):
            end += (length := len(list(run)))
            times = length // period + 1
            # Aligned to its end, a layer keeps its own normalization and not the one before it.
            first = end - times * period
            if alike and times > 1 and before[end] - before[first] > most:
                best, most = (first, period, times), before[end] - before[first]
    return best


def _place_the_rest(flow: Flow, owner: dict[int, int]) -> None:
    """A node off the trunk joins the one part that reads it, or else the earliest that it can."""
    earliest: dict[int, int] = {}
    for at in flow.working:
        makers = (flow.maker.get(name) for name in flow.reads[at])
        fed = (earliest[maker] for maker in makers if maker in earliest)
        earliest[at] = owner[at] if at in owner else max(fed, default=0)
    for at in reversed(flow.working):
        if at not in owner:
            parts = {owner[r] for name in made_by(flow.nodes[at]) for r in flow.readers[name]}
            owner[at] = parts.pop() if len(parts) == 1 else earliest[at]


def _without_untyped_cuts(flow: Flow, groups: Sequence[list[int]]) -> list[list[int]]:
    """A part's inputs must be tensors of a known type."""
    owner = {at: number for number, group in enumerate(groups) for at in group}
    joined: list[list[int]] = []
    reach = -1
    for number, group in enumerate(groups):
        if number > reach:
            joined.append([])
        joined[-1] += group
        for name in (name for at in group for name in made_by(flow.nodes[at])):
            if name not in flow.types:
                reach = max([reach, *(owner[reader] for reader in flow.readers[name])])
    return [sorted(group) for group in joined]


class _Signatures:
    """Digests of what some nodes compute, whatever their names and the values of their weights."""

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
