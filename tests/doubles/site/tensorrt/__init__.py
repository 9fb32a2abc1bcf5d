"""A strict double of TensorRT, whose engines run on ONNX Runtime in the fake GPU's memory.

A launch takes 1 ms on the fake clock, and 0.8 ms with `-tile=2`. `-crash=on` fails the build.
Only a model with a Conv has layers that the inspector pins down.
"""

from tensorrt._building import (
    Builder,
    IBuilderConfig,
    INetworkDefinition,
    IOptimizationProfile,
    ITensor,
    ITimingCache,
    OnnxParser,
)
from tensorrt._common import VERSION as __version__
from tensorrt._common import (
    BuilderFlag,
    DataType,
    ILogger,
    IPluginRegistry,
    LayerInformationFormat,
    Logger,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    ProfilingVerbosity,
    TensorIOMode,
    TensorLocation,
    TilingOptimizationLevel,
    get_plugin_registry,
    init_libnvinfer_plugins,
)
from tensorrt._engine import EngineInspector, ICudaEngine, Runtime
from tensorrt._execution import IExecutionContext, IOutputAllocator

__all__ = [
    "Builder",
    "BuilderFlag",
    "DataType",
    "EngineInspector",
    "IBuilderConfig",
    "ICudaEngine",
    "IExecutionContext",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IOutputAllocator",
    "IPluginRegistry",
    "ITensor",
    "ITimingCache",
    "LayerInformationFormat",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "ProfilingVerbosity",
    "Runtime",
    "TensorIOMode",
    "TensorLocation",
    "TilingOptimizationLevel",
    "__version__",
    "get_plugin_registry",
    "init_libnvinfer_plugins",
]
