"""Loads the engine in this folder. It needs only onnxruntime, and the numpy that comes with it.

    from load import load
    outputs = load().run(None, inputs)

model.onnx is the engine that was measured. Its weights are laid out for the processor and the
ONNX Runtime in tuned_on.json, and on any other it may give wrong outputs without an error. There
the model in portable/ is loaded instead, and optimized on the spot with the same settings.
"""

import json
import logging
import os
import platform
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

# ONNX Runtime reports its use to its makers, unless this is set before it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime as ort

_CPU = ["CPUExecutionProvider"]


class Options(TypedDict):
    """options.json: what a session needs beside the optimized file."""

    attributes: dict[str, int | bool]
    entries: dict[str, str]
    plugins: list[str]


class Optimizers(TypedDict):
    """How a graph is optimized, in a build and wherever the portable model is loaded."""

    level: str
    entries: dict[str, str]
    off: list[str]


def load(folder: Path | str = Path(__file__).parent) -> ort.InferenceSession:
    """Raises RuntimeError where neither model can be used."""
    folder = Path(folder).absolute()
    here = machine(folder)
    if not (reason := difference(_read(folder / "tuned_on.json"), here)):
        return load_measured(folder)
    try:
        session = _load_portable(folder, here["int8_overflows"])
    except Exception as error:  # its error classes share no base
        raise RuntimeError(f"{reason}, and its portable model does not load: {error}") from error
    logging.getLogger("onnxruntime.engine").warning(
        "%s, so its portable model is used. Its speed has not been measured here.", reason
    )
    return session


def load_measured(folder: Path) -> ort.InferenceSession:
    """Right only where it was tuned."""
    options = session_options(_read(folder / "options.json"), folder)
    # The file is optimized already. A second pass would undo what the route switched off.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(str(folder / "model.onnx"), options, _CPU)


def _load_portable(folder: Path, overflows: bool) -> ort.InferenceSession:
    options = session_options(_read(folder / "options.json"), folder)
    optimizers = _read(folder / "portable" / "optimizers.json")
    set_optimizers(options, optimizers)
    # Which fusions round to 8 bits depends on the processor and the version, so no check of the
    # outputs has seen them here. One rounds activations, and one makes signed weights of its own.
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    off = {*optimizers["off"], *(["WeightBiasQuantization"] if overflows else [])}
    path = folder / "portable" / (optimizers["unsigned"] if overflows else "model.onnx")
    return ort.InferenceSession(str(path), options, _CPU, disabled_optimizers=off)


def session_options(options: Options, folder: Path) -> ort.SessionOptions:
    chosen = ort.SessionOptions()
    for name, value in options["attributes"].items():
        setattr(chosen, name, value)
    for key, text in options["entries"].items():
        chosen.add_session_config_entry(key, text)
    for library in options["plugins"]:
        chosen.register_custom_ops_library(str(folder / library))
    return chosen


def set_optimizers(options: ort.SessionOptions, optimizers: Optimizers) -> None:
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, optimizers["level"])
    for key, value in optimizers["entries"].items():
        options.add_session_config_entry(key, value)


def machine(folder: Path) -> dict[str, Any]:
    """As this process sees it. Under an emulator, /proc/cpuinfo describes the host instead."""
    features: dict[str, bool] = {}
    for module in ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath"):
        with suppress(ImportError, AttributeError):
            features = features or import_module(module).__cpu_features__
    return {
        "onnxruntime": ort.__version__,
        "platform": f"{platform.system()} {platform.machine()}",
        "features": features,
        "int8_overflows": sums_overflow(str(folder / "portable" / "overflow.onnx")),
    }


def sums_overflow(product: str | bytes) -> bool:
    """x86 without VNNI sums pairs of 8-bit products in 16 bits. `product` is one MatMulInteger."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    given = {"rows": np.full((8, 64), 255, np.uint8), "columns": np.full((64, 32), 127, np.int8)}
    (sums,) = ort.InferenceSession(product, options, _CPU).run(None, given)
    return bool(sums.min() != 64 * 255 * 127)


def difference(tuned: dict[str, Any], here: dict[str, Any]) -> str | None:
    for key, label in (("onnxruntime", "ONNX Runtime "), ("platform", "")):
        if tuned[key] != here[key]:
            return f"The engine was tuned on {label}{tuned[key]}, and this is {here[key]}"
    known = sorted(tuned["features"].keys() & here["features"].keys())  # numpy's list grows
    if not known:
        return "The engine was tuned on a processor that numpy cannot compare with this one"
    if unlike := [name for name in known if tuned["features"][name] != here["features"][name]]:
        return f"The engine was tuned on a processor that differs in {', '.join(unlike)}"
    if tuned["int8_overflows"] != here["int8_overflows"]:  # numpy does not list AVX-VNNI
        return "The engine was tuned on a processor that differs in VNNI"
    return None


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())
