"""Moves external weights from file to file, a block at a time.

A model is *anchored* when it names its external weights by absolute paths.
"""

import hashlib
import math
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

import onnx
from onnx import TensorProto, numpy_helper

from routetune.errors import ConfigError
from routetune.model.graph import external_weights, optional_inputs
from routetune.model.parts.flow import SMALL
from routetune.model.source import parse_model
from routetune.model.tensors import Array, Tensors

_BLOCK = 1 << 24
_ALIGNMENT = 4096  # lets a runtime map a tensor instead of reading it


def read(path: Path) -> onnx.ModelProto:
    return anchor(parse_model(path), path.parent)


def anchor(model: onnx.ModelProto, folder: Path) -> onnx.ModelProto:
    """Has the model name its external weights by their full paths, and reads in the small ones."""
    for tensor in external_weights(model):
        place = _place(tensor)
        _point(tensor, place | {"location": str(folder.absolute() / place["location"])})
        if math.prod(tensor.dims) <= SMALL:
            read_in(tensor)
    return model


def read_in(tensor: TensorProto) -> TensorProto:
    if tensor.data_location == TensorProto.EXTERNAL:
        tensor.raw_data = b"".join(_blocks(tensor))
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return tensor


def array_of(tensor: TensorProto) -> Array:
    """The values of a tensor of an anchored model, which is left as it is."""
    return numpy_helper.to_array(read_in(deepcopy(tensor)) if tensor.external_data else tensor)


def default_values(model: onnx.ModelProto) -> Tensors:
    """The stored value of each optional input of an anchored model."""
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    return {port.name: array_of(stored[port.name]) for port in optional_inputs(model)}


def self_contained(model: onnx.ModelProto) -> onnx.ModelProto:
    """An anchored model, with all its weights read in."""
    for tensor in external_weights(model):
        read_in(tensor)
    return model


def unite(models: list[onnx.ModelProto]) -> None:
    """Points equal weights of one name at one place, so that joining the models keeps one copy."""
    namesakes: dict[str, list[TensorProto]] = {}
    for tensor in (tensor for model in models for tensor in external_weights(model)):
        namesakes.setdefault(tensor.name, []).append(tensor)
    for tensors in namesakes.values():
        places: dict[bytes, dict[str, str]] = {}
        for tensor in tensors if len(tensors) > 1 else ():
            content = hashlib.sha256()
            for block in _blocks(tensor):
                content.update(block)
            _point(tensor, places.setdefault(content.digest(), _place(tensor)))


def save(model: onnx.ModelProto, path: Path, outside: bool = False) -> list[Path]:
    """Writes an anchored model, which stays anchored, and lists its files.

    Weights that were external go to one file beside it, as do all large ones if `outside`.
    """
    beside = path.with_name(f"{path.name.removesuffix('.onnx')}.weights")
    large = (t for t in model.graph.initializer if t.raw_data and math.prod(t.dims) > SMALL)
    moved = [*external_weights(model), *(large if outside else ())]
    if moved:
        with beside.open("wb") as stream:
            for tensor in moved:
                start = stream.seek(-stream.tell() % _ALIGNMENT, 1)
                stream.writelines(_blocks(tensor) if tensor.external_data else [tensor.raw_data])
                size = str(stream.tell() - start)
                _point(tensor, {"location": beside.name, "offset": str(start), "length": size})
    path.write_bytes(model.SerializeToString())
    anchor(model, path.parent)
    return [path, beside] if moved else [path]


def _place(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _point(tensor: TensorProto, place: dict[str, str]) -> None:
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in place.items():
        tensor.external_data.add(key=key, value=value)


def _blocks(tensor: TensorProto) -> Iterator[bytes]:
    place = _place(tensor)
    path, offset = Path(place["location"]), int(place.get("offset", 0))
    left = int(place.get("length", path.stat().st_size - offset))
    with path.open("rb") as stream:
        stream.seek(offset)
        while left > 0:
            if not (block := stream.read(min(left, _BLOCK))):
                raise ConfigError(f"{path} is cut off: it ends before the weight '{tensor.name}'.")
            left -= len(block)
            yield block
