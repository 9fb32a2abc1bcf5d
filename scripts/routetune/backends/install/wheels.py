"""NVIDIA's wheels of TensorRT, and which of them work on a machine."""

from collections.abc import Iterator
from dataclasses import dataclass

from routetune.backends.install.machine import DRIVER_OF_CUDA, Machine, Version
from routetune.errors import MachineError

_TURING, _VOLTA = (7, 5), (7, 0)


@dataclass(frozen=True)
class Wheels:
    """A series of releases. The limits are from their file names and NVIDIA's release notes."""

    backend: str
    cuda: int
    processor: str
    glibc: Version
    newest_python: Version = (3, 14)
    capability: Version = _TURING
    release: str = ""  # where the series has ended, its last one, which has no build routes

    @property
    def extra(self) -> str:
        """Of pyproject.toml."""
        return f"{self.backend}-cu12" if self.cuda == 12 else self.backend

    @property
    def package(self) -> str:
        return f"{self.backend}-cu{self.cuda}"

    def obstacles(self, machine: Machine) -> Iterator[str]:
        if machine.driver < (driver := DRIVER_OF_CUDA[self.cuda]):
            yield f"driver {driver} or later, not {machine.driver or 'an unknown one'}"
        if machine.capability and machine.capability < self.capability:
            least, found = _dotted(self.capability), _dotted(machine.capability)
            yield f"a GPU of compute capability {least} or more, not {found}"
        if machine.glibc < self.glibc:
            yield f"glibc {_dotted(self.glibc)} or later, not {_dotted(machine.glibc)}"
        if machine.python > self.newest_python:
            yield f"Python {_dotted(self.newest_python)} or earlier, not {_dotted(machine.python)}"


# The best come first.
WHEELS = (
    Wheels("tensorrt", 13, "x86_64", (2, 28)),
    Wheels("tensorrt", 12, "x86_64", (2, 28)),
    Wheels("tensorrt", 12, "x86_64", (2, 17), (3, 12), _VOLTA, release="10.4.0"),
    Wheels("tensorrt", 13, "aarch64", (2, 35)),
    Wheels("tensorrt", 12, "aarch64", (2, 31), (3, 13), release="10.13.0.35"),
    Wheels("tensorrt-rtx", 13, "x86_64", (2, 28)),
    Wheels("tensorrt-rtx", 12, "x86_64", (2, 28)),
    Wheels("tensorrt-rtx", 13, "aarch64", (2, 35)),
)


def fitting(backend: str, machine: Machine) -> list[Wheels]:
    """Those that work, the best first. If none does, MachineError says what is in the way."""
    if machine.jetson:
        raise MachineError(
            f"PyPI has no {backend} for Jetson. Use JetPack's, in an environment that is made "
            "with `python3 -m venv --system-site-packages`."
        )
    if not (made := _made_for(backend, machine)):
        raise MachineError(f"NVIDIA has no {backend} for {machine.processor} processors.")
    if found := [wheels for wheels in made if not any(wheels.obstacles(machine))]:
        return found
    nearest = min((list(wheels.obstacles(machine)) for wheels in reversed(made)), key=len)
    raise MachineError(f"No {backend} works on this machine. It needs {'; and '.join(nearest)}.")


def caveat(wheels: Wheels, machine: Machine) -> str:
    """What an ended series costs, and what stands in the way of a current one."""
    if not wheels.release:
        return ""
    current = [one for one in _made_for(wheels.backend, machine) if not one.release][-1]
    return (
        f"This machine is held to TensorRT {wheels.release}, which has no build routes. "
        f"A later one needs {'; and '.join(current.obstacles(machine))}."
    )


def _made_for(backend: str, machine: Machine) -> list[Wheels]:
    return [w for w in WHEELS if (w.backend, w.processor) == (backend, machine.processor)]


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))
