"""A digest of what a model computes and with which operators, whatever its names and order."""

import hashlib
from collections import ChainMap
from collections.abc import Iterable, MutableMapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessages

from routetune.files import replacing

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, TensorProto


def structure_digest(path: Path, scratch: Path) -> str:
    model = parse_quickly(path, scratch)
    opsets = sorted(f"{opset.domain}:{opset.version}".encode() for opset in model.opset_import)
    functions = sorted(function.SerializeToString() for function in model.functions)
    return _hash([*opsets, *functions, _graph(model.graph, {}, path.parent, depth=0)]).hex()


def _graph(
    graph: "GraphProto", outer: MutableMapping[str, bytes], folder: Path, depth: int
) -> bytes:
    """Names each value by how it is made. ONNX lists a node after those that feed it."""
    own = {value.name: f"input {depth} {at}".encode() for at, value in enumerate(graph.input)}
    own |= {tensor.name: _tensor(tensor, folder) for tensor in graph.initializer}
    own |= {sparse.values.name: sparse.SerializeToString() for sparse in graph.sparse_initializer}
    values = ChainMap(own, outer)
    nodes = []
    for node in graph.node:
        attributes = sorted(
            attribute.name.encode() + _graph(attribute.g, values, folder, depth + 1)
            if attribute.HasField("g")
            else attribute.SerializeToString()
            for attribute in node.attribute
        )
        operator = f"{node.domain} {node.op_type} {[bool(name) for name in node.output]}".encode()
        inputs = [values.get(name, name.encode()) for name in node.input]
        nodes.append(_hash([operator, *attributes, *inputs]))
        own |= {name: nodes[-1] + b"%d" % at for at, name in enumerate(node.output) if name}
    # Listing the nodes as well tells a value that is computed twice from one that is shared.
    return _hash([*sorted(nodes), *(values[output.name] for output in graph.output)])


def _tensor(tensor: "TensorProto", folder: Path) -> bytes:
    content = tensor.raw_data
    if place := {entry.key: entry.value for entry in tensor.external_data}:
        with (folder / place["location"]).open("rb") as stream:
            stream.seek(int(place.get("offset", 0)))
            content = stream.read(int(place.get("length", -1)))
    elif not content:
        tensor.name = ""
        content = tensor.SerializeToString()
    return _hash([f"{tensor.data_type} {list(tensor.dims)}".encode(), content])


def parse_quickly(path: Path, scratch: Path) -> "ModelProto":
    model: ModelProto = _model_class(scratch / "onnx.descriptor").FromString(path.read_bytes())
    return model


@cache
def _model_class(schema: Path) -> Any:
    """Importing onnx would add a third to a trial's time, so a study's first job saves ONNX's
    protobuf schema, and the others make the class from that."""
    if not schema.exists():
        import onnx

        with replacing(schema) as temporary:
            temporary.write_bytes(onnx.ModelProto.DESCRIPTOR.file.serialized_pb)
    return GetMessages([FileDescriptorProto.FromString(schema.read_bytes())])["onnx.ModelProto"]


def _hash(parts: Iterable[bytes]) -> bytes:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(len(part).to_bytes(8))
        hashed.update(part)
    return hashed.digest()
