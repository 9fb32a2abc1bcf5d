"""Loads the engine in this folder. It needs only openvino, and the numpy that comes with it.

    from load import load
    outputs = load()(inputs)

model.xml and model.bin are the graph that was measured, and options.json has the properties that it
was compiled with. If there is a defaults.npz, it has the model's own values for those inputs that
are optional in ONNX. An engine must be given them all.
"""

import json
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

# OpenVINO reports its use to its makers as it is imported, unless this is set before.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

import openvino as ov
import openvino.opset13 as ops

ENGINE = "model.xml"


def load(folder: Path | str = Path(__file__).parent) -> Any:
    """The CompiledModel."""
    folder = Path(folder)
    properties = json.loads((folder / "options.json").read_bytes())
    tuned = json.loads((folder / "tuned_on.json").read_bytes())
    if tuned["needs_wide_sums"] and sums_overflow():
        logging.getLogger("openvino.engine").warning(
            "The engine's 8-bit products would overflow on this processor, unlike on %s where it "
            "was tuned. They are computed in float32 instead, which is right but slower.",
            tuned["device"],
        )
        properties |= {"LP_TRANSFORMS_MODE": "NO"}
    return ov.Core().compile_model(str(folder / ENGINE), "CPU", properties)


def sums_overflow() -> bool:
    """x86 without VNNI sums pairs of 8-bit products in 16 bits."""
    given = ops.parameter([8, 64], np.float32)
    ends = [np.array(end, np.float32) for end in (0, 255, 0, 255)]
    table = ops.convert(ops.constant(np.full((32, 64), 127, np.int8)), np.float32)
    weights = ops.multiply(table, np.full((32, 1), 0.5, np.float32))
    sums = ops.matmul(ops.fake_quantize(given, *ends, 256), weights, False, True)
    plain = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": "1"}
    compiled = ov.Core().compile_model(ov.Model([sums], [given]), "CPU", plain)
    return bool(compiled(np.full((8, 64), 255, np.float32))[0].min() != 64 * 255 * 127 / 2)
