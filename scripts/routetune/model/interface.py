"""What a caller sees of a model: its inputs, its outputs and its metadata.

Converters and optimizers rewrite these as they please, so they are restored afterwards.
This module does not import onnx, which would add a third to a trial's time.
"""

from typing import TYPE_CHECKING, Any

from routetune.errors import RouteError

if TYPE_CHECKING:
    from onnx import ModelProto, ValueInfoProto

_OF_MODEL = (
    *("producer_name", "producer_version", "domain"),
    *("model_version", "doc_string", "metadata_props"),
)
_OF_GRAPH = ("name", "doc_string", "metadata_props", "input", "output")


def restore_interface(model: "ModelProto", frame: "ModelProto") -> bool:
    """Says whether anything had to change. `frame` is as `frame_of` gives it.

    Raises RouteError where the model does not take or give the frame's tensors.
    """
    _check_ports(model, frame)
    changed = [_copy(frame, model, field) for field in _OF_MODEL]
    changed += [_copy(frame.graph, model.graph, field) for field in _OF_GRAPH]
    return any(changed)


def _check_ports(model: "ModelProto", frame: "ModelProto") -> None:
    stored = {tensor.name for tensor in model.graph.initializer}
    optional = {tensor.name for tensor in frame.graph.initializer}
    inputs = [port for port in model.graph.input if port.name not in stored - optional]
    sides = {
        "input": (inputs, frame.graph.input),
        "output": (model.graph.output, frame.graph.output),
    }
    for side, (found, wanted) in sides.items():
        kinds = {port.name: _kind(port) for port in found}
        for port in wanted:
            if port.name not in kinds:
                raise RouteError(f"This route loses the model's {side} '{port.name}'.")
            if len({kinds.pop(port.name), _kind(port)} - {0}) > 1:
                raise RouteError(f"This route changes the type of the {side} '{port.name}'.")
        if kinds:
            raise RouteError(f"This route adds the {side} '{min(kinds)}' to the model.")
    if lost := optional - stored:
        raise RouteError(f"This route loses the stored value of the input '{min(lost)}'.")


def _kind(port: "ValueInfoProto") -> int:
    """0 where the model does not say."""
    return port.type.tensor_type.elem_type


def _copy(source: Any, target: Any, field: str) -> bool:
    value = getattr(source, field)
    if getattr(target, field) == value:
        return False
    target.ClearField(field)
    if isinstance(value, str | bytes | int):
        setattr(target, field, value)
    else:
        getattr(target, field).extend(value)
    return True
