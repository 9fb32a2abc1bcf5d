import os
from enum import Enum, IntEnum
from pathlib import Path

from fake_gpu import Strict, require

VERSION = os.environ.get("FAKE_TENSORRT_VERSION", "11.4.0.106")
RELEASE = tuple(int(part) for part in VERSION.split(".")[:2])

BuilderFlag = Enum("BuilderFlag", {"TF32": 6})
LayerInformationFormat = Enum("LayerInformationFormat", {"JSON": 1})
MemoryPoolType = Enum("MemoryPoolType", {"WORKSPACE": 0})
NetworkDefinitionCreationFlag = IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 0})
ProfilingVerbosity = Enum("ProfilingVerbosity", {"LAYER_NAMES_ONLY": 0, "NONE": 1, "DETAILED": 2})
TensorIOMode = Enum("TensorIOMode", {"INPUT": 1, "OUTPUT": 2})
TensorLocation = Enum("TensorLocation", {"DEVICE": 0, "HOST": 1})
TilingOptimizationLevel = Enum("TilingOptimizationLevel", "NONE FAST MODERATE FULL", start=0)
DataType = Enum(
    "DataType", "FLOAT HALF INT8 INT32 BOOL UINT8 FP8 BF16 INT64 INT4 FP4 E8M0", start=0
)


class ILogger:
    Severity = IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE", start=0)
    WARNING = Severity.WARNING

    def __init__(self):
        self._constructed = True


class Logger(ILogger):
    def __init__(self, min_severity):
        super().__init__()

    def log(self, severity, msg):
        print(f"[TRT] {msg}")


_logger = None


def register(logger):
    """The first logger gets every message."""
    global _logger
    require(getattr(logger, "_constructed", False), "ILogger.__init__ was not called")
    _logger = _logger or logger


def fail(message, returned=None):
    _logger.log(ILogger.Severity.ERROR, message)
    return returned


class IPluginRegistry(Strict):
    def __init__(self):
        self._libraries = {}

    @property
    def all_creators(self):
        return list(self._libraries.values())

    def load_library(self, plugin_path):
        require(type(plugin_path) is str, "the path is no str")
        content = Path(plugin_path).read_bytes()
        if content in self._libraries:
            return fail("Cannot register the library, since its plugin creators exist already.")
        return self._libraries.setdefault(content, object())


_registry = IPluginRegistry()


def get_plugin_registry():
    return _registry


def init_libnvinfer_plugins(logger, namespace):
    register(logger)
    return True
