"""Compiles PyCUDA, of which PyPI has only the source, with no CUDA toolkit.

Left alone, its build wants a whole toolkit. It needs only two headers, which NVIDIA has on PyPI,
and the driver's own library.
"""

import os
import shlex
import shutil
import sysconfig
from pathlib import Path

from routetune.backends.install.machine import driver_library
from routetune.errors import MachineError

# What is compiled against CUDA 12's headers runs under later drivers too.
HEADERS = ("nvidia-cuda-runtime-cu12", "nvidia-cuda-profiler-api-cu12")


def check_tools() -> Path:
    """Refuses a machine on which the build would fail, and gives the driver's library."""
    if (library := driver_library()) is None:
        raise MachineError(
            "The driver's libcuda.so.1 does not load. Install NVIDIA's driver in full or, for a "
            "container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility."
        )
    compiler = shlex.split(os.environ.get("CXX") or sysconfig.get_config_var("CXX") or "c++")[0]
    tools = {
        f"a C++ compiler ({compiler})": shutil.which(compiler),
        "Python's headers": Path(sysconfig.get_path("include"), "Python.h").exists(),
    }
    if missing := [name for name, found in tools.items() if not found]:
        raise MachineError(
            f"Compiling PyCUDA needs {' and '.join(missing)}. On Debian or Ubuntu, run "
            "`apt install g++ python3-dev`. Or use environment.yml, whose PyCUDA is prebuilt."
        )
    return library[0]


def build_option(headers: Path, library: Path) -> str:
    """For pip. `headers` is the folder into which HEADERS are installed."""
    settings = {
        "CUDA_ROOT": str(headers),
        "CUDA_INC_DIR": sorted(map(str, headers.glob("nvidia/*/include"))),
        "CUDA_ENABLE_CURAND": False,
        "CUDADRV_LIB_DIR": [str(library.parent)],
        "CUDADRV_LIBNAME": [f":{library.name}"],  # a driver need not come with a libcuda.so
    }
    script = ";".join(f"{name}={value!r}" for name, value in settings.items())
    return f"--config-settings=--global-option={shlex.quote(f'--conf:{script}')}"
