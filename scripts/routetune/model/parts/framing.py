"""Lets a converter work on a whole model without changing what its callers see."""

from collections.abc import Callable, Collection

import onnx

from routetune.model.interface import restore_interface
from routetune.model.parts.flow import frame_of


def converted(
    model: onnx.ModelProto, convert: Callable[[onnx.ModelProto], onnx.ModelProto]
) -> onnx.ModelProto:
    """The model is used up. Converters take any stored value for a constant, so they see none."""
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
