"""What the back ends that run on this machine's processor have in common."""

import ctypes
import platform
import re
from abc import abstractmethod
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from time import perf_counter, process_time, sleep

import numpy as np
import psutil

from routetune.backends.in_process.backend import InProcess
from routetune.backends.loaded import Runner
from routetune.model.tensors import Array
from routetune.space.knobs import Knob


class OnCpu(InProcess):
    def memory_in_use(self) -> int:
        with suppress(AttributeError):  # only glibc holds on to freed memory, and has this
            ctypes.CDLL(None).malloc_trim(0)
        return int(psutil.Process().memory_info().rss)

    def environment(self) -> dict[str, str]:
        return {"device": processor(), "threads": str(self.settings.threads)}


class CpuRunner(Runner):
    @abstractmethod
    def launch(self) -> object:
        """Runs the engine as its user would, on the inputs of the last `infer`."""

    def time(self, launches: int, cold: bool) -> float:
        if cold:
            self._flush_buffer += 1
        began = perf_counter()
        for _ in range(launches):
            self.launch()
        return 1000 * (perf_counter() - began)

    def rest(self) -> None:
        """A runtime's threads spin for a while after a run, and would slow the next engine."""
        for _ in range(50):
            before = process_time()
            sleep(0.008)
            if process_time() - before < 0.001:
                return

    @cached_property
    def _flush_buffer(self) -> Array:
        """Twice the size of the largest cache, so that writing it evicts all else."""
        sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        kibibytes = max((int(size.read_text().rstrip("K\n")) for size in sizes), default=32768)
        return np.zeros(2 * 1024 * kibibytes, np.uint8)


def threads_knob(threads: int) -> Knob:
    counts = sorted({2**power for power in range(threads.bit_length())} | {threads})
    return Knob("-threads", str(threads), tuple(map(str, counts)), "Threads within an operator.")


def processor() -> str:
    """Virtual machines give one name to several generations, so the model number is added."""
    try:
        text = Path("/proc/cpuinfo").read_text()
    except OSError:
        return platform.processor() or platform.machine()
    first = dict(re.findall(r"^([\w ]+?)\s*: (.*)$", text.split("\n\n")[0], re.MULTILINE))
    keys = ("cpu family", "model", "CPU implementer", "CPU part")
    numbers = ", ".join(f"{key} {first[key]}" for key in keys if key in first)
    return f"{first.get('model name', platform.machine())} ({numbers})"
