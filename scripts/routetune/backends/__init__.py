"""The back ends. No code outside this package asks which one it has."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

from routetune.backends.base import Backend
from routetune.config import Settings
from routetune.errors import ConfigError


@dataclass(frozen=True)
class Kind:
    """What is known of a back end without importing it."""

    class_name: str
    needs_gpu: bool
    packages: tuple[str, ...] = ()


KINDS = {
    "onnxruntime": Kind("OnnxRuntime", needs_gpu=False, packages=("onnxruntime",)),
    "tensorrt": Kind("TensorRT", needs_gpu=True, packages=("tensorrt", "pycuda")),
    "trtexec": Kind("Trtexec", needs_gpu=True),
}


def backend_class(name: str) -> type[Backend]:
    module = import_module(f"{__name__}.{name}.backend")
    found: type[Backend] = getattr(module, KINDS[name].class_name)
    return found


def choose(settings: Settings, gpus: int, cluster: bool) -> tuple[str, str]:
    """The back end to use and why. `gpus` are those visible on this machine."""
    name, why = settings.backend, "as the config says"
    if name == "auto" and settings.trtexec:
        name, why = "trtexec", "since the config has a trtexec command"
    elif name == "auto" and cluster:
        raise ConfigError(
            "backend: auto cannot see a cluster's nodes from here. "
            "Set backend to tensorrt, trtexec or onnxruntime."
        )
    elif name == "auto" and gpus:
        name, why = "tensorrt", "since an NVIDIA GPU is visible"
    elif name == "auto":
        name, why = "onnxruntime", "on the CPU, since no NVIDIA GPU is visible"
    missing = [package for package in KINDS[name].packages if find_spec(package) is None]
    if missing and not cluster:
        remedy = (
            "Run pip install '.[tensorrt]' in routetune's folder, or set backend: onnxruntime "
            "to tune on the CPU."
            if KINDS[name].needs_gpu
            else "Run pip install . in routetune's folder."
        )
        raise ConfigError(
            f"The back end is {name}, {why}, but {' and '.join(missing)} cannot be imported. "
            + remedy
        )
    return name, why
