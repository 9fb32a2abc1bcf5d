"""Runs and times an optimized model on the CPU."""

from functools import cached_property
from pathlib import Path
from time import perf_counter, process_time, sleep

import numpy as np

from routetune.backends.loaded import Runner
from routetune.backends.onnxruntime.load import load_measured
from routetune.errors import RouteError
from routetune.model.structure import structure_digest
from routetune.model.tensors import Array, Tensors
from routetune.model.unoptimized import run_session


class SessionRunner(Runner):
    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch
        self._inputs: Tensors = {}
        try:
            self._session = load_measured(folder.absolute())
        except Exception as error:  # ONNX Runtime's error classes share no base
            raise RouteError(f"The engine does not load: {error}") from error

    def __exit__(self, *_: object) -> None:
        del self._session

    def infer(self, inputs: Tensors) -> Tensors:
        self._inputs = inputs
        try:
            return run_session(self._session, inputs)
        except Exception as error:
            raise RouteError(f"The engine does not run: {error}") from error

    def time(self, launches: int, cold: bool) -> float:
        if cold:
            self._flush_buffer += 1
        run, inputs = self._session.run, self._inputs
        began = perf_counter()
        for _ in range(launches):
            run(None, inputs)
        return 1000 * (perf_counter() - began)

    def rest(self) -> None:
        """A session's threads spin for a while after a run, and would slow the next engine."""
        for _ in range(50):
            before = process_time()
            sleep(0.008)
            if process_time() - before < 0.001:
                return

    def fingerprint(self) -> str:
        options = (self._folder / "options.json").read_text()
        return structure_digest(self._folder / "model.onnx", self._scratch) + options

    @cached_property
    def _flush_buffer(self) -> Array:
        """Twice the size of the largest cache, so that writing it evicts all else."""
        sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        kibibytes = max((int(size.read_text().rstrip("K\n")) for size in sizes), default=32768)
        return np.zeros(2 * 1024 * kibibytes, np.uint8)
