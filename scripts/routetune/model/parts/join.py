"""Joins models into one, by the names of their inputs and outputs."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count

import onnx

from routetune.errors import ConfigError
from routetune.model.graph import subgraphs_of
from routetune.model.parts.flow import defined_in, in_order, made_by, needed, reads_of


def join(frame: onnx.ModelProto, pieces: Mapping[str, onnx.ModelProto]) -> onnx.ModelProto:
    """The frame, filled with the pieces, which are used up. Their keys are for messages.

    All other names are a piece's own. Where two pieces use one, they share it if they define it
    alike, and otherwise the later one is given another.
    """
    model = onnx.ModelProto()
    model.CopyFrom(frame)
    _check_links(model, pieces)
    _copy_operators(model, pieces)
    graph = model.graph
    public = {value.name for piece in pieces.values() for value in piece.graph.output}
    public |= {value.name for value in graph.input}
    taken = public.union(*(all_names(piece.graph) for piece in pieces.values()))
    definitions: dict[str, object] = {}
    nodes: list[onnx.NodeProto] = []
    for piece in pieces.values():
        own, exported = piece.graph, {value.name for value in piece.graph.output}
        renamed: dict[str, str] = {}
        for item in (*own.initializer, *own.sparse_initializer, *in_order(own.node)):
            if isinstance(item, onnx.NodeProto):
                rename(item, renamed)
            names = _defines(item)
            if all(definitions.get(name) == item for name in names):
                continue
            for name in names:
                if name not in exported and (name in definitions or name in public):
                    renamed[name] = fresh(name, taken)
            _redefine(item, renamed)
            definitions |= dict.fromkeys(_defines(item), item)
            if isinstance(item, onnx.NodeProto):
                nodes.append(item)
            elif isinstance(item, onnx.TensorProto):
                graph.initializer.append(item)
            else:
                graph.sparse_initializer.append(item)
        stated = (value for value in own.value_info if value.name not in renamed)
        graph.value_info.extend(value for value in stated if value.name not in public)
    graph.node.extend(needed(in_order(nodes), (value.name for value in graph.output)))
    _tidy(graph)
    return model


def fresh(name: str, taken: set[str]) -> str:
    """A name like this one that is not taken, and is from then on."""
    found = next(new for number in count(2) if (new := f"{name}_{number}") not in taken)
    taken.add(found)
    return found


def rename(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    """Has a node read other tensors, in its bodies too."""
    node.input[:] = [names.get(name, name) for name in node.input]
    for body in subgraphs_of(node):
        own = defined_in(body)
        outer = {old: new for old, new in names.items() if old not in own}
        for inner in body.node:
            rename(inner, outer)
        for output in body.output:
            output.name = outer.get(output.name, output.name)


_Definition = onnx.NodeProto | onnx.TensorProto | onnx.SparseTensorProto


def _defines(item: _Definition) -> list[str]:
    if isinstance(item, onnx.NodeProto):
        return made_by(item)
    return [item.name if isinstance(item, onnx.TensorProto) else item.values.name]


def _redefine(item: _Definition, names: Mapping[str, str]) -> None:
    if isinstance(item, onnx.NodeProto):
        item.output[:] = [names.get(name, name) for name in item.output]
    else:
        tensor = item if isinstance(item, onnx.TensorProto) else item.values
        tensor.name = names.get(tensor.name, tensor.name)


def all_names(graph: onnx.GraphProto) -> set[str]:
    bodies = (body for node in graph.node for body in subgraphs_of(node))
    return defined_in(graph).union(*map(all_names, bodies))


def _check_links(frame: onnx.ModelProto, pieces: Mapping[str, onnx.ModelProto]) -> None:
    given = {value.name: (value, "the model's inputs") for value in frame.graph.input}
    wanted = [(value, "the model's outputs") for value in frame.graph.output]
    for label, piece in pieces.items():
        inputs = {value.name for value in piece.graph.input}
        defined = defined_in(piece.graph)
        for name in (name for node in piece.graph.node for name in reads_of(node)):
            if name not in defined:
                raise ConfigError(f"{label} reads '{name}', which it neither makes nor takes.")
        for value in piece.graph.output:
            if value.name not in defined:
                raise ConfigError(f"{label} has the output '{value.name}', but does not make it.")
            if value.name in given and value.name not in inputs:
                raise ConfigError(f"'{value.name}' comes from {given[value.name][1]} and {label}.")
            given.setdefault(value.name, (value, label))
        weights = {tensor.name for tensor in piece.graph.initializer}
        wanted += [(value, label) for value in piece.graph.input if value.name not in weights]
    for value, label in wanted:
        if value.name not in given:
            raise ConfigError(f"No part makes '{value.name}', which is needed by {label}.")
        source, maker = given[value.name]
        kinds = [port.type.tensor_type.elem_type for port in (source, value)]
        if all(kinds) and kinds[0] != kinds[1]:
            made, taken = map(onnx.TensorProto.DataType.Name, kinds)
            raise ConfigError(f"'{value.name}' is {made} in {maker}, but {taken} in {label}.")


def _copy_operators(model: onnx.ModelProto, pieces: Mapping[str, onnx.ModelProto]) -> None:
    versions = {opset.domain: opset.version for opset in model.opset_import}
    functions: dict[tuple[str, ...], onnx.FunctionProto] = {}
    for label, piece in pieces.items():
        model.ir_version = max(model.ir_version, piece.ir_version)
        for opset in piece.opset_import:
            if opset.domain not in versions:
                model.opset_import.append(opset)
            if versions.setdefault(opset.domain, opset.version) != opset.version:
                raise ConfigError(
                    f"{label} uses version {opset.version} of the operator set "
                    f"'{opset.domain or 'ai.onnx'}', but the model uses {versions[opset.domain]}."
                )
        for function in piece.functions:
            key = (function.domain, function.name, function.overload)
            if functions.setdefault(key, function) != function:
                raise ConfigError(f"{label} has another '{function.name}' than the other parts.")
    model.functions.extend(functions.values())


def _tidy(graph: onnx.GraphProto) -> None:
    """Drops what nothing uses, and makes the nodes' names unique, as ONNX Runtime demands."""
    used = {name for node in graph.node for name in (*reads_of(node), *node.output)}
    used |= {value.name for value in (*graph.input, *graph.output)}
    _keep(graph.initializer, used)
    _keep(graph.value_info, used)
    taken, seen = {node.name for node in graph.node}, set()
    for node in graph.node:
        if node.name and node.name in seen:
            node.name = fresh(node.name, taken)
        seen.add(node.name)


def _keep(items: Sequence[onnx.TensorProto | onnx.ValueInfoProto], names: Iterable[str]) -> None:
    left = set(names)
    for at in reversed(range(len(items))):
        if items[at].name in left:
            left.remove(items[at].name)
        else:
            del items[at]  # type: ignore[attr-defined]
