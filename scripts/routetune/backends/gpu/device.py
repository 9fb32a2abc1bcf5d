"""The process's GPU, and whose fault an error on it is."""

import atexit
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from routetune.backends.gpu.watch import Watch
from routetune.errors import MachineError, RouteError

# The driver's words for errors that no kernel can cause. PyCUDA passes on no error code.
_BROKEN_MACHINE = re.compile(
    r"uncorrectable|no CUDA-capable device|busy or unavailable|unknown error"
    r"|driver shutting down|system not yet initialized|unsupported display driver",
    re.IGNORECASE,
)


class Device:
    """The first visible GPU, with its primary context current on this thread."""

    def __init__(self, driver: Any) -> None:
        self._driver = driver
        driver.init()
        card = self.card = driver.Device(0)
        self.name = str(card.name())
        self.compute_capability = "{}.{}".format(*card.compute_capability())
        self.multiprocessors = int(card.get_attribute(driver.device_attribute.MULTIPROCESSOR_COUNT))
        self.l2_bytes = int(card.get_attribute(driver.device_attribute.L2_CACHE_SIZE))
        major, rest = divmod(driver.get_driver_version(), 1000)
        self.driver_api = f"{major}.{rest // 10}"
        # Libraries built on the CUDA runtime work in the primary context, so memory must be there.
        self._context = card.retain_primary_context()
        self._context.push()
        atexit.register(self._context.pop)  # PyCUDA aborts a process that leaves one pushed
        self.watch = Watch(card.pci_bus_id())

    def environment(self) -> dict[str, str]:
        """What two cards of one model, under one driver, have in common."""
        return {
            "device": self.name,
            "compute_capability": self.compute_capability,
            "multiprocessors": str(self.multiprocessors),
            "cuda_driver": self.driver_api,
        }

    def memory_in_use(self) -> int:
        with self.assigning_blame():
            free, total = self._driver.mem_get_info()
        return int(total - free)

    @contextmanager
    def assigning_blame(self) -> Iterator[None]:
        """Turns a failure on the GPU into RouteError, or MachineError where the GPU is broken."""
        try:
            yield
        except self._driver.Error as error:
            self._check_health(error)
            raise RouteError(str(error)) from error
        except RouteError as error:
            self._check_health(error)
            raise

    def _check_health(self, error: Exception) -> None:
        # A RouteError's text is a library's log, where the same words can mean something else.
        symptoms = [] if isinstance(error, RouteError) else [str(error)]
        try:
            self._driver.mem_get_info()
        except self._driver.Error as lasting:
            # Failing here proves nothing: a kernel's illegal access also fails every later call.
            symptoms.append(str(lasting))
        if self.watch.lost():
            raise MachineError(f"The GPU ({self.name}) is lost: {error}")
        for symptom in symptoms:
            if _BROKEN_MACHINE.search(symptom):
                raise MachineError(f"The GPU ({self.name}) has failed: {symptom}")


@cache
def open_device() -> Device:
    """The GPU that CUDA_VISIBLE_DEVICES lists first. It stays open until the process ends."""
    try:
        import pycuda.driver as driver
    except ImportError as error:
        raise MachineError(
            f"PyCUDA does not load ({error}). It needs the pycuda package and NVIDIA's driver."
        ) from error
    try:
        return Device(driver)
    except Exception as error:  # against a stub of the driver, even UnicodeDecodeError
        raise MachineError(
            f"No NVIDIA GPU can be used ({error}). Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        ) from error
