"""The back ends. No code outside this package asks which one it has."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import PurePath

from routetune.backends.base import Backend
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import Json


@dataclass(frozen=True)
class Kind:
    """What is known of a back end without importing it."""

    class_name: str
    needs_gpu: bool
    packages: tuple[str, ...] = ()
    extra: str = ""  # of this package, which installs them
    kernels: str = ""  # the ending of their source files, where it tunes kernels and not models


KINDS = {
    "onnxruntime": Kind("OnnxRuntime", needs_gpu=False, packages=("onnxruntime",)),
    "tensorrt": Kind("TensorRT", needs_gpu=True, packages=("tensorrt", "pycuda"), extra="tensorrt"),
    "trtexec": Kind("Trtexec", needs_gpu=True),
    "cuda": Kind("Cuda", needs_gpu=True, packages=("pycuda",), extra="cuda", kernels=".cu"),
    "opencl": Kind(
        "OpenCL", needs_gpu=False, packages=("pyopencl",), extra="opencl", kernels=".cl"
    ),
}
# A kernel takes microseconds to milliseconds, and its sizes come by the thousand.
_KERNEL_TIMING = {
    "warmup_seconds": 0.01,
    "min_samples": 4,
    "min_seconds": 0.01,
    "max_seconds": 0.04,
}
_KERNEL_BUDGET = {"seconds_per_build": 60}


def backend_class(name: str) -> type[Backend]:
    module = import_module(f"{__name__}.{name}.backend")
    found: type[Backend] = getattr(module, KINDS[name].class_name)
    return found


def with_defaults(name: str, config: Json) -> Json:
    """The config, with the defaults that this back end has in place of the usual ones."""
    if not KINDS[name].kernels:
        return config
    timing = config.get("timing", {})
    # The other keys of timing depend on each other, so the user sets them or we do.
    if set(timing) <= {"mode"} and config.get("objective") != "p99":
        timing = _KERNEL_TIMING | timing
    return config | {"timing": timing, "budget": _KERNEL_BUDGET | config.get("budget", {})}


def choose(settings: Settings, gpus: int, cluster: bool) -> tuple[str, str]:
    """The back end to use and why. `gpus` are those visible on this machine."""
    name, why = settings.backend, "as the config says"
    if name == "auto" and settings.trtexec:
        name, why = "trtexec", "since the config has a trtexec command"
    elif name == "auto" and settings.kernel:
        name = _for_kernel(str(settings.kernel.get("source")))
        why = f"since the kernel's source is a {KINDS[name].kernels} file"
    elif name == "auto" and cluster:
        raise ConfigError(
            "backend: auto cannot see a cluster's nodes from here. "
            "Set backend to tensorrt, trtexec or onnxruntime."
        )
    elif name == "auto" and gpus:
        name, why = "tensorrt", "since an NVIDIA GPU is visible"
    elif name == "auto":
        name, why = "onnxruntime", "on the CPU, since no NVIDIA GPU is visible"
    kind = KINDS[name]
    if settings.kernel and not kind.kernels:
        raise ConfigError(f"The back end is {name}, {why}, but a kernel needs cuda or opencl.")
    missing = [package for package in kind.packages if find_spec(package) is None]
    if missing and not cluster:
        target = f"'.[{kind.extra}]'" if kind.extra else "."
        on_cpu = kind.needs_gpu and not kind.kernels
        otherwise = ", or set backend: onnxruntime to tune on the CPU" if on_cpu else ""
        remedy = f"Run pip install {target} in a clone of routetune{otherwise}."
        raise ConfigError(
            f"The back end is {name}, {why}, but {' and '.join(missing)} cannot be imported. "
            + remedy
        )
    return name, why


def _for_kernel(source: str) -> str:
    for name, kind in KINDS.items():
        if kind.kernels and kind.kernels == PurePath(source).suffix:
            return name
    raise ConfigError("kernel.source names no .cu or .cl file, so set backend to cuda or opencl.")
