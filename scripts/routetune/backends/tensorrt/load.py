"""Loads the TensorRT engine in this folder, with its plugins. It needs only TensorRT.

    from load import create_context, load

    engine = load()
    context = create_context(engine)

The engine runs only on the TensorRT version and the GPU model that it was built with, which
tuned_on.json names. If there is a defaults.npz, it has the model's own values for those inputs that
are optional in ONNX. An engine must be given them all.
"""

from __future__ import annotations

import ctypes
import hashlib
import json
from pathlib import Path
from typing import Any

import tensorrt as trt

ENGINE = "engine.plan"
PLUGINS = "plugins"
TUNED_ON = "tuned_on.json"

_loggers: list[Any] = []  # TensorRT goes on using a logger without keeping it alive
_libraries: dict[str, ctypes.CDLL] = {}  # by content: a second copy's plugins would clash


def load(folder: str | Path = Path(__file__).parent, logger: Any = None) -> Any:
    """The ICudaEngine, on the current CUDA device."""
    if logger is None:
        logger = _loggers[0] if _loggers else trt.Logger(trt.Logger.WARNING)
    load_plugins(Path(folder), logger)
    path = Path(folder) / ENGINE
    engine = trt.Runtime(logger).deserialize_cuda_engine(path.read_bytes())
    if engine is None:
        raise RuntimeError(f"TensorRT {trt.__version__} cannot load {path}.{_origin(Path(folder))}")
    return engine


def create_context(engine: Any) -> Any:
    """An execution context like the one that was timed, or None where TensorRT gives none."""
    if hasattr(trt, "DynamicShapesKernelSpecializationStrategy"):
        # TensorRT-RTX would run a slower kernel on each new shape, while it compiles the right one.
        config = engine.create_runtime_config()
        eager = trt.DynamicShapesKernelSpecializationStrategy.EAGER
        config.dynamic_shapes_kernel_specialization_strategy = eager
        context = engine.create_execution_context(config)
    else:
        context = engine.create_execution_context()
    if context is not None:  # the engine keeps details that would slow down plain launches
        context.nvtx_verbosity = trt.ProfilingVerbosity.LAYER_NAMES_ONLY
    return context


def _origin(folder: Path) -> str:
    """TensorRT itself refuses another version's or another GPU's engine, but only logs why."""
    try:
        tuned = json.loads((folder / TUNED_ON).read_bytes())
    except (OSError, ValueError):
        return ""
    return (
        f" It was built with TensorRT {tuned['tensorrt']} on {tuned['device']} (compute capability "
        f"{tuned['compute_capability']}), and loads only with that version on such a GPU. Anywhere "
        "else, tune the model again. TensorRT's log has the details."
    )


def load_plugins(folder: Path, logger: Any) -> None:
    """Registers TensorRT's own plugins and the folder's. Raises ImportError for a bad library."""
    if logger not in _loggers:
        _loggers.append(logger)
        trt.init_libnvinfer_plugins(logger, "")
    for path in sorted((folder.absolute() / PLUGINS).glob("*")):
        content = hashlib.sha256(path.read_bytes()).hexdigest()
        if content not in _libraries:
            _libraries[content] = _load_library(path)


def _load_library(path: Path) -> ctypes.CDLL:
    """A library registers its plugins as it loads, or else hands them over in `getCreators`."""
    registry = trt.get_plugin_registry()
    known = len(registry.all_creators or ())
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise ImportError(str(error), path=str(path)) from error
    hands_over = hasattr(library, "getCreators") or hasattr(library, "getPluginCreators")
    registered = len(registry.all_creators or ()) > known
    if hands_over and not registered and registry.load_library(str(path)) is None:
        raise ImportError(f"TensorRT refuses the plugins of {path}", path=str(path))
    return library
