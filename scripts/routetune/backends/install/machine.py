"""All of a machine that decides which of NVIDIA's packages work on it."""

import ctypes
import platform
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from routetune.errors import MachineError
from routetune.gpus import Gpu, query

Version = tuple[int, ...]
DRIVER_OF_CUDA = {12: 535, 13: 580}  # the oldest that TensorRT's packages support
_CUDA_OF_DRIVER = {535: 12020, 580: 13000}  # as cuDriverGetVersion writes 12.2 and 13.0


@dataclass(frozen=True)
class Machine:
    processor: str  # as `uname -m` prints it
    driver: int  # its branch, such as 580
    capability: Version | None  # of the newest visible GPU, where nvidia-smi tells
    glibc: Version
    python: Version
    jetson: bool = False

    @classmethod
    def around(cls, gpus: list[Gpu]) -> "Machine":
        """This one, with those GPUs."""
        driver = max((_numbers(gpu.driver or "0")[0] for gpu in gpus), default=0)
        # In a container, NVIDIA's compatibility package may give an old driver a newer CUDA.
        _, cuda = driver_library() or (None, 0)
        driver = max([driver, *(one for one, has in _CUDA_OF_DRIVER.items() if cuda >= has)])
        return cls(
            processor=platform.machine(),
            driver=driver,
            capability=_capability(gpus),
            glibc=_numbers(platform.libc_ver()[1] or "0"),
            python=sys.version_info[:2],
            jetson="tegra" in platform.release(),
        )


def driver_library() -> tuple[Path, int] | None:
    """The libcuda that the loader finds, and its CUDA version. No GPU is opened."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except (OSError, AttributeError):
        return None
    mapped = (Path(region.path) for region in psutil.Process().memory_maps())
    path = next((path for path in mapped if path.name.startswith("libcuda.so")), None)
    return (path, version.value) if path else None


def _capability(gpus: list[Gpu]) -> Version | None:
    uuids = {(gpu.card or gpu).uuid for gpu in gpus}
    with suppress(MachineError, ValueError):  # an old driver has no such field
        return max(_numbers(text) for uuid, text in query("uuid", "compute_cap") if uuid in uuids)
    return None


def _numbers(version: str) -> Version:
    return tuple(map(int, version.split(".")))
