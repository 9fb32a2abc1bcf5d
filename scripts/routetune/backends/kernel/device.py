"""What a kernel needs of a device. CUDA and OpenCL each fill this in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from routetune.backends.kernel.arrays import Bytes
from routetune.backends.kernel.description import Kernel, Launch
from routetune.measure.records import TimingRecord


@dataclass(frozen=True)
class Limits:
    """Of a device, or of a compiled kernel on it."""

    threads: int  # in a work group
    local_size: tuple[int, ...]
    local_bytes: int  # that are left for arguments
    groups: tuple[int, ...] = ()  # along each axis, where that is limited
    required: tuple[int, ...] = ()  # the one local size that the source allows


@dataclass(frozen=True)
class LocalBytes:
    """An argument in a work group's own memory."""

    size: int


class Launcher(ABC):
    """A compiled kernel with its arguments and sizes."""

    @abstractmethod
    def run(self) -> None:
        """Launches it once, and waits."""

    @abstractmethod
    def time(self, launches: int, cold: bool, restore: Callable[[], None] | None) -> float | None:
        """As `Runner.time`. `restore` is called before every launch, outside its time."""

    def notes(self) -> TimingRecord:
        return {}

    def free(self) -> None:  # noqa: B027
        """Gives up what it holds on the device."""


@dataclass(frozen=True)
class Program:
    limits: Limits
    # An argument is memory from `upload`, a numpy array of no dimensions, or LocalBytes.
    bind: Callable[[Sequence[Any], Launch], Launcher]


class KernelDevice(ABC):
    """Copies and launches are carried out in the order of the calls."""

    name: str
    units: int  # compute units, or multiprocessors
    limits: Limits

    @abstractmethod
    def environment(self) -> dict[str, str]: ...

    @abstractmethod
    def assigning_blame(self) -> AbstractContextManager[None]:
        """Turns the library's errors into RouteError or MachineError."""

    @abstractmethod
    def compile(self, source: str, kernel: Kernel) -> bytes:
        """The program as the file that is handed over."""

    @abstractmethod
    def load(self, image: bytes, kernel: Kernel) -> Program:
        """Raises RouteError where the program does not build, or does not fit the description."""

    @abstractmethod
    def upload(self, content: Bytes, memory: Any = None) -> Any:
        """Gives the device's memory that now holds the content: this one, or else a new one."""

    @abstractmethod
    def download(self, memory: Any, size: int) -> Bytes: ...

    @abstractmethod
    def copy(self, source: Any, target: Any, size: int) -> None: ...
