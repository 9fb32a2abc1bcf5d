"""Moves external weights from file to file, a block at a time."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx import TensorProto

from routetune.errors import ConfigError
from routetune.model.graph import weights_of
from routetune.model.parts.flow import SMALL
from routetune.model.source import parse_model

_BLOCK = 1 << 24
_ALIGNMENT = 4096  # lets a runtime map a tensor instead of reading it


def read(path: Path) -> onnx.ModelProto:
    return anchor(parse_model(path), path.parent)


def anchor(model: onnx.ModelProto, folder: Path) -> onnx.ModelProto:
    """Has the model name its external weights by their full paths, and reads in the small ones."""
    for tensor in _external(model):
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


def self_contained(model: onnx.ModelProto) -> onnx.ModelProto:
    """An anchored model, with all its weights read in."""
    for tensor in _external(model):
        read_in(tensor)
    return model


def unite(models: list[onnx.ModelProto]) -> None:
    """Points equal weights of one name at one place, so that joining the models keeps one copy."""
    namesakes: dict[str, list[TensorProto]] = {}
    for tensor in (tensor for model in models for tensor in _external(model)):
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
    beside = path.with_suffix(".weights")
    large = (t for t in model.graph.initializer if t.raw_data and math.prod(t.dims) > SMALL)
    moved = [*_external(model), *(large if outside else ())]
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


def _external(model: onnx.ModelProto) -> list[TensorProto]:
    return [tensor for tensor in weights_of(model) if tensor.data_location == TensorProto.EXTERNAL]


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
