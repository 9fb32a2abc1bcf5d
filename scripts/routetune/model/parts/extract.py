"""Makes a model of some of another's nodes."""

from collections.abc import Collection, Iterable, Sequence

import onnx

from routetune.model.parts.flow import Flow, frame_of, made_by


def extract(
    flow: Flow, nodes: Collection[int], also: Iterable[str] = (), given: Collection[str] = ()
) -> onnx.ModelProto:
    """The outputs are the tensors that other nodes read, and `also`. No input is optional.

    It has a copy of each constant, but takes those that are `given` as inputs.
    """
    inside = set(nodes)
    made = [name for at in sorted(inside) for name in made_by(flow.nodes[at])]
    public = set(flow.outputs)
    shared = [name for name in made if name in public or not inside.issuperset(flow.readers[name])]
    outputs = dict.fromkeys([*shared, *also])
    reads = dict.fromkeys([*(name for at in sorted(inside) for name in flow.reads[at]), *outputs])
    constants = {name: None for name in reads if name in flow.constants and name not in given}
    waiting = list(constants)
    while waiting:
        if (at := flow.maker.get(waiting.pop())) is not None:
            inside.add(at)
            waiting += [name for name in flow.reads[at] if name not in constants]
            constants |= dict.fromkeys(flow.reads[at])
    inputs = [n for n in reads if n not in constants and flow.maker.get(n) not in inside]

    model = frame_of(flow.model)
    model.functions.extend(flow.model.functions)
    graph = model.graph
    del graph.input[:], graph.output[:], graph.initializer[:]
    graph.name = graph.name or "model"
    graph.node.extend(flow.nodes[at] for at in sorted(inside))
    graph.initializer.extend(flow.weights[name] for name in constants if name in flow.weights)
    graph.sparse_initializer.extend(flow.sparse[name] for name in constants if name in flow.sparse)
    graph.input.extend(port(flow, name) for name in inputs)
    graph.output.extend(port(flow, name) for name in outputs)
    # Nothing could infer again the types that the model states for a custom operator's outputs.
    stated = [name for name in made if name in flow.stated and name not in outputs]
    graph.value_info.extend(port(flow, name) for name in stated)
    return model


def extract_parts(flow: Flow, groups: Sequence[Collection[int]]) -> list[onnx.ModelProto]:
    """The last one also gives the outputs that no working node makes."""
    working = {name for at in flow.working for name in made_by(flow.nodes[at])}
    others = [name for name in flow.outputs if name not in working]
    return [*(extract(flow, nodes) for nodes in groups[:-1]), extract(flow, groups[-1], others)]


def port(flow: Flow, name: str) -> onnx.ValueInfoProto:
    declared = (value.type for value in flow.model.graph.output if value.name == name)
    return onnx.ValueInfoProto(name=name, type=flow.types.get(name) or next(declared, None))
