"""Tells from the engine inspector when two engines run the same kernels."""

import json
from typing import Any

import tensorrt as trt

# Layers whose code is in TensorRT's library, where a tactic picks it. Any other type may be a
# plugin, or code that the build generated and that a route can change under the same name.
_NUMBERED = {"Constant", "NoOp", "Reformat", "Shuffle"}
_NAMED = {
    *("CaskConvolution", "CaskDeconvolution", "CaskDeconvolutionV2", "CaskGemmConvolution"),
    *("CaskGemmMatrixMultiply", "CaskPooling"),
}
_UNKNOWN_FORMAT = "N/A due to dynamic shapes"


def fingerprint(engine: Any, context: Any) -> str | None:
    """None unless the inspector pins down every kernel. The context must have its shapes."""
    inspector = engine.create_engine_inspector()
    if inspector is None or _layers(inspector) is None:
        return None
    inspector.execution_context = context  # with dynamic shapes, formats show only then
    layers = _layers(inspector)
    text = json.dumps(
        [layers, engine.num_aux_streams, engine.device_memory_size_v2], sort_keys=True
    )
    return None if layers is None or _UNKNOWN_FORMAT in text else text


def _layers(inspector: Any) -> list[Any] | None:
    text = inspector.get_engine_information(trt.LayerInformationFormat.JSON)
    try:
        layers = list(json.loads(text)["Layers"])
    except (ValueError, KeyError, TypeError):
        return None
    return layers if layers and all(map(_is_pinned_down, layers)) else None


def _is_pinned_down(layer: Any) -> bool:
    if not isinstance(layer, dict) or not layer.get("TacticValue"):
        return False
    kind, tactic = layer.get("LayerType"), str(layer.get("TacticName", "")).lower()
    if "jit" in tactic or "myl" in tactic:
        return False
    return kind in _NUMBERED or (kind in _NAMED and bool(tactic))
