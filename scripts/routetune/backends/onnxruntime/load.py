"""Loads the engine in this folder as it was measured. It needs only onnxruntime.

from load import load
outputs = load().run(None, inputs)
"""

import json
from pathlib import Path
from typing import Any

import onnxruntime as ort


def session_options(options: dict[str, Any], folder: Path) -> ort.SessionOptions:
    chosen = ort.SessionOptions()
    for name, value in options["attributes"].items():
        setattr(chosen, name, value)
    for key, value in options["entries"].items():
        chosen.add_session_config_entry(key, value)
    for library in options["plugins"]:
        chosen.register_custom_ops_library(str(folder / library))
    return chosen


def load(folder: Path | str = Path(__file__).parent) -> ort.InferenceSession:
    folder = Path(folder).absolute()
    options = session_options(json.loads((folder / "options.json").read_bytes()), folder)
    # The file is optimized already. A second pass would undo what the route switched off.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(str(folder / "model.onnx"), options, ["CPUExecutionProvider"])
