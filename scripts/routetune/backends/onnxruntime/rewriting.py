"""The knobs that rewrite a model before a session sees it: offline fusions, and dynamic int8."""

from pathlib import Path

import onnx

from routetune.errors import RouteError
from routetune.model.interface import restore_interface
from routetune.model.parts.flow import frame_of
from routetune.model.parts.weights import read, save
from routetune.model.precision.nbits import import_contrib
from routetune.model.precision.quantizers import dynamic


def write_rewritten(source: Path, fusions: str, int8: str, outside: bool, folder: Path) -> None:
    """Fusions come first, since they do not recognize quantized products."""
    model = read(source) if fusions == "off" else _fused(onnx.load(source), fusions)
    if int8 != "off":
        model = dynamic(model, folder, seven_bits=int8 == "7bit")
    save(model, folder / "model.onnx", outside)


def _fused(model: onnx.ModelProto, family: str) -> onnx.ModelProto:
    from onnxruntime.transformers.optimizer import optimize_by_fusion  # which is slow to import

    frame = frame_of(model)
    try:
        fused: onnx.ModelProto = optimize_by_fusion(model, family).model
    except Exception as error:  # it takes a graph's form for granted
        raise RouteError(f"The fusions for {family} fail on this model: {error!r}") from error
    import_contrib(fused)
    restore_interface(fused, frame)
    return fused
