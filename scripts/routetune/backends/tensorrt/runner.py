"""Runs and times one engine."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pycuda.driver as cuda

from routetune.backends.gpu.device import Device
from routetune.backends.gpu.timer import Timer
from routetune.backends.loaded import Runner
from routetune.backends.tensorrt.bindings import Bindings
from routetune.backends.tensorrt.fingerprint import fingerprint
from routetune.backends.tensorrt.library import LOG
from routetune.backends.tensorrt.load import create_context, load
from routetune.errors import MachineError, RouteError
from routetune.measure.records import TimingRecord
from routetune.model.tensors import Tensors, dtype_named


class EngineRunner(Runner):
    """It has a stream and buffers of its own, so that several can be open at once."""

    def __init__(self, device: Device, folder: Path, output_types: Mapping[str, str]) -> None:
        self._device, self._output_types = device, output_types
        self._engine = _load(folder)
        self._context = create_context(self._engine)
        if self._context is None:
            self._engine = None  # or the traceback would keep its memory from the other runner
            raise RouteError(f"The engine gets no execution context: {LOG.reason()}")
        self._stream = cuda.Stream()
        self._bindings = Bindings(self._engine, self._context, self._stream)
        self._timer = Timer(device, self._stream, self._enqueue)

    def infer(self, inputs: Tensors) -> Tensors:
        LOG.forget()
        with self._device.assigning_blame():
            self._timer.reset()
            self._bindings.bind(inputs)
            if self._bindings.data_dependent:  # TensorRT then waits for the GPU in mid-launch
                self._timer.reset(capture=False)
            self._enqueue()
            outputs = self._bindings.read()
        return {
            name: array.astype(dtype_named(self._output_types[name]), copy=False)
            for name, array in outputs.items()
            if name in self._output_types
        }

    def time(self, launches: int, cold: bool) -> float | None:
        with self._device.assigning_blame():
            return self._timer.time(launches, cold)

    def fingerprint(self) -> str | None:
        return fingerprint(self._engine, self._context)

    def notes(self) -> TimingRecord:
        return self._timer.notes()

    def __exit__(self, *_: object) -> None:
        with suppress(cuda.Error):  # after a faulty kernel, whose error is already on its way up
            self._stream.synchronize()
        self._timer.free()
        self._bindings.free()
        # TensorRT frees an object along with the last reference to it.
        self._context = self._engine = None

    def _enqueue(self) -> None:
        if not self._context.execute_async_v3(self._stream.handle):
            raise RouteError(f"The engine does not run: {LOG.reason()}")


def _load(folder: Path) -> Any:
    LOG.forget()
    try:
        return load(folder, LOG)
    except (OSError, ImportError) as error:  # the build wrote these files and loaded the plugins
        raise MachineError(f"The engine in {folder} is missing or damaged: {error}") from error
    except TypeError as error:  # how pybind11 reports a null runtime
        raise MachineError(f"TensorRT's runtime does not start: {LOG.reason()}") from error
    except RuntimeError as error:
        raise RouteError(f"The engine does not load: {LOG.reason()}") from error
