"""Finds the OpenCL device. Run as a program, it names that device or says why there is none."""

import os
from contextlib import suppress
from typing import Any

import pyopencl as cl

from routetune.errors import ConfigError, MachineError


def choose_device(wanted: str = "", threads: int | None = None) -> Any:
    """Of the devices with `wanted` in their name or their platform's, a GPU before any other."""
    if threads:  # PoCL would use every core of the machine, not only the job's
        for variable in ("POCL_CPU_MAX_CU_COUNT", "POCL_MAX_PTHREAD_COUNT"):
            os.environ.setdefault(variable, str(threads))
    found: list[Any] = []
    with suppress(cl.Error):  # which is how it says that there is no platform, or no device on one
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                found += platform.get_devices()
    if not found:
        raise MachineError(
            "There is no OpenCL device. Install your GPU's OpenCL driver or, to use the CPU, "
            "run `make pocl` in routetune's folder."
        )
    matching = [device for device in found if wanted.casefold() in _title(device).casefold()]
    if not matching:
        titles = "; ".join(map(_title, found))
        raise ConfigError(
            f"kernel.device: no device has '{wanted}' in its name. There is {titles}."
        )
    # A PoCL whose LLVM is older than the processor calls it generic, and then compiles nothing.
    usable = [device for device in matching if not device.version.endswith("-generic")]
    if not usable:
        raise MachineError(
            f"PoCL {matching[0].driver_version} is too old to compile for this processor. Install "
            "a newer one, such as conda-forge's pocl, or run `make pocl` in routetune's folder."
        )
    return min(usable, key=lambda device: not device.type & cl.device_type.GPU)


def _title(device: Any) -> str:
    return f"{device.name.strip()} ({device.platform.name})"


if __name__ == "__main__":
    try:
        print(_title(choose_device()))
    except MachineError as error:
        raise SystemExit(str(error)) from None
