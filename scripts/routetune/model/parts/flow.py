"""Which node of a model makes each tensor, and which nodes read it."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import onnx
from onnx import NodeProto, TensorProto, helper, inliner

from routetune.errors import ConfigError
from routetune.model.graph import optional_inputs, subgraphs_of
from routetune.model.interface import restore_interface
from routetune.model.parts.contrib import complete_types

HEAVY = ("MatMul", "Gemm", "Conv", "ConvTranspose", "LSTM", "Attention")
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
SMALL = 64  # elements. Shape inference reads constants of up to this size.


class Flow:
    """A node is identified by its place in topological order."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, graph = model, model.graph
        self.outputs = [value.name for value in graph.output]
        self.nodes = needed(in_order(graph.node), self.outputs)
        self.reads = [reads_of(node) for node in self.nodes]
        self.maker = {name: at for at, node in enumerate(self.nodes) for name in made_by(node)}
        self.readers: dict[str, list[int]] = defaultdict(list)
        optional = {port.name for port in optional_inputs(model)}
        self.weights = {t.name: t for t in graph.initializer if t.name not in optional}
        self.sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        self.stated = {value.name for value in graph.value_info}  # whose types the file has
        self.constants = {*self.weights, *self.sparse}  # with all that is computed from them alone
        self.working: list[int] = []  # the nodes that are not constant
        for at, node in enumerate(self.nodes):
            for name in self.reads[at]:
                self.readers[name].append(at)
            if self.constants.issuperset(self.reads[at]) and _is_deterministic(node):
                self.constants.update(made_by(node))
            else:
                self.working.append(at)

    @cached_property
    def types(self) -> dict[str, onnx.TypeProto]:
        """Of the tensors whose type is known."""
        complete_types(self.model, self.nodes, types := dict(self.onnx_types))
        return types

    @cached_property
    def onnx_types(self) -> dict[str, onnx.TypeProto]:
        """Those that ONNX infers by itself, without the large weights."""
        model, graph = self.model, self.model.graph
        stored = self.weights.values()
        small = [t for t in stored if math.prod(t.dims) <= SMALL and not t.external_data]
        weights = [
            helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
            for name, tensor in self.weights.items()
        ]
        inputs = [*(value for value in graph.input if value.name not in self.weights), *weights]
        bare = frame_of(model)
        own = helper.make_graph(self.nodes, "bare", inputs, graph.output, small)
        bare.graph.CopyFrom(own)
        bare.graph.value_info.extend(graph.value_info)
        bare.functions.extend(model.functions)
        with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            bare = onnx.shape_inference.infer_shapes(bare, data_prop=True)
        values = [*bare.graph.value_info, *bare.graph.output, *inputs]
        return {value.name: value.type for value in values if value.type.tensor_type.elem_type}

    def in_order(self) -> onnx.ModelProto:
        """A copy of the model with the nodes at their places, and with only what it uses."""
        model, graph = frame_of(self.model), self.model.graph
        used = {*self.outputs, *(name for reads in self.reads for name in reads)}
        model.functions.extend(self.model.functions)
        model.graph.node.extend(self.nodes)
        model.graph.initializer.extend(t for name, t in self.weights.items() if name in used)
        model.graph.sparse_initializer.extend(graph.sparse_initializer)
        model.graph.value_info.extend(v for v in graph.value_info if v.name in self.maker)
        return model

    def element_type(self, name: str) -> int:
        return self.types[name].tensor_type.elem_type if name in self.types else 0

    def dims(self, name: str) -> list[int]:
        """A dimension that is not known is 0."""
        known = self.types.get(name, onnx.TypeProto())
        return [dim.dim_value for dim in known.tensor_type.shape.dim]

    @cached_property
    def heavy(self) -> list[int]:
        """The nodes that multiply a tensor by a table of weights."""
        return [
            at
            for at in self.working
            if (node := self.nodes[at]).op_type in HEAVY
            and len(node.input) > 1
            and (table := self.operands(at)[1]) in self.constants
            and len(self.dims(table)) > 1
        ]

    @cached_property
    def weights_first(self) -> set[int]:
        """The products of a constant matrix and a tensor, in that order."""
        return {
            at
            for at in self.working
            if (node := self.nodes[at]).op_type == "MatMul"
            and node.input[0] in self.constants
            and len(self.dims(node.input[0])) == 2 <= len(self.dims(node.input[1]))
        }

    def operands(self, at: int) -> tuple[str, str]:
        """A heavy node's activations and weights."""
        first, second = self.nodes[at].input[:2]
        return (second, first) if at in self.weights_first else (first, second)

    @cached_property
    def trunk(self) -> list[int]:
        """The nodes downstream of a weight. Those that compute masks and shapes are not."""
        heavy, carried, trunk = set(self.heavy), set[str](), []
        for at in self.working:
            node = self.nodes[at]
            table = node.op_type == "Gather" and node.input[0] in self.constants
            starts = at in heavy or (table and len(self.dims(node.input[0])) > 1)
            follows = carried.intersection(self.reads[at]) and node.op_type not in ("Shape", "Size")
            if starts or follows or any(subgraphs_of(node)):
                carried.update(made_by(node))
                trunk.append(at)
        return trunk

    @cached_property
    def lowerable(self) -> list[int]:
        """The heavy nodes that compute in float32."""
        return [
            at
            for at in self.heavy
            if self.element_type(self.operands(at)[1]) == TensorProto.FLOAT
            and {self.operands(at)[0], made_by(self.nodes[at])[0]} <= self.types.keys()
        ]


def frame_of(model: onnx.ModelProto) -> onnx.ModelProto:
    """A model's metadata, inputs and outputs, without its nodes.

    Its only initializers are the stored values of optional inputs.
    """
    fields = {f.name: v for f, v in model.ListFields() if f.name not in ("graph", "functions")}
    frame = onnx.ModelProto(**fields)
    frame.ir_version = max(model.ir_version, 4)  # before that, weights had to be inputs too
    graph, optional = model.graph, {port.name for port in optional_inputs(model)}
    weights = {tensor.name for tensor in graph.initializer} - optional
    said = ("name", "doc_string", "metadata_props", "output")
    frame.graph.CopyFrom(
        onnx.GraphProto(
            input=[value for value in graph.input if value.name not in weights],
            initializer=[tensor for tensor in graph.initializer if tensor.name in optional],
            **{field.name: value for field, value in graph.ListFields() if field.name in said},
        )
    )
    return frame


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model itself, unless a heavy operator is hidden in one of its local functions."""
    hides = any(node.op_type in HEAVY for function in model.functions for node in function.node)
    return inliner.inline_local_functions(model, convert_version=True) if hides else model


def made_by(node: NodeProto) -> list[str]:
    return [name for name in node.output if name]


def reads_of(node: NodeProto) -> list[str]:
    """Its inputs, and what the bodies of an If or a Loop take from outside."""
    names = list(node.input)
    for body in subgraphs_of(node):
        own = defined_in(body)
        used = [name for inner in body.node for name in reads_of(inner)]
        names += [name for name in (*used, *(out.name for out in body.output)) if name not in own]
    return [name for name in dict.fromkeys(names) if name]


def defined_in(graph: onnx.GraphProto) -> set[str]:
    return {
        *(value.name for value in graph.input),
        *(tensor.name for tensor in graph.initializer),
        *(tensor.values.name for tensor in graph.sparse_initializer),
        *(name for node in graph.node for name in made_by(node)),
    }


def in_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """The topological order that is closest to the order given."""
    maker = {name: at for at, node in enumerate(nodes) for name in made_by(node)}
    feeding = ({maker[name] for name in reads_of(node) if name in maker} for node in nodes)
    sorter, ready, ordered = TopologicalSorter(dict(enumerate(feeding))), list[int](), []
    try:
        sorter.prepare()
    except CycleError as error:
        name = made_by(nodes[min(error.args[1])])[0]
        raise ConfigError(f"The model has a cycle, which '{name}' depends on.") from error
    while sorter.is_active():
        for at in sorter.get_ready():
            heapq.heappush(ready, at)
        ordered.append(nodes[at := heapq.heappop(ready)])
        sorter.done(at)
    return ordered


def needed(ordered: Sequence[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    wanted, kept = set(outputs), []
    for node in reversed(ordered):
        if wanted.intersection(made_by(node)):
            wanted.update(reads_of(node))
            kept.append(node)
    return kept[::-1]


def _is_deterministic(node: NodeProto) -> bool:
    """Whether each part may compute it for itself and get the same."""
    plain = node.domain in ("", "ai.onnx") and not any(subgraphs_of(node))
    return plain and not node.op_type.startswith(_RANDOM)


def converted(
    model: onnx.ModelProto, convert: Callable[[onnx.ModelProto], onnx.ModelProto]
) -> onnx.ModelProto:
    """Runs a converter, and keeps the interface of the model, which is used up.

    A converter would fold the default of an optional input as a constant, so it sees none.
    """
    frame = frame_of(model)
    require(model, {tensor.name for tensor in frame.graph.initializer})
    result = convert(model)
    result.graph.initializer.extend(frame.graph.initializer)
    restore_interface(result, frame)
    return result


def require(model: onnx.ModelProto, names: Collection[str]) -> None:
    """Makes optional inputs into ones that a caller must give."""
    stored = model.graph.initializer
    for at in reversed(range(len(stored))):
        if stored[at].name in names:
            del stored[at]
