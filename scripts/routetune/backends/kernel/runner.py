"""Runs and times launches of a kernel, each from the same first values."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np

from routetune.backends.kernel import arrays
from routetune.backends.kernel.description import Argument, Kernel, Launch
from routetune.backends.kernel.device import KernelDevice, LocalBytes, Program
from routetune.backends.loaded import Runner
from routetune.errors import RouteError
from routetune.files import digest
from routetune.measure.records import TimingRecord
from routetune.model.tensors import Tensors, dtype_named


class DeviceArrays:
    """A kernel's arrays on the device. All sizes use the same, so none has luckier addresses."""

    def __init__(self, device: KernelDevice, kernel: Kernel, folder: Path) -> None:
        self.device = device
        self.first = {one.name: arrays.mapped(folder, one.name) for one in kernel.of_kind("array")}
        self.memory = {name: device.upload(content) for name, content in self.first.items()}
        self._spares: dict[str, Any] = {}

    def reset(self) -> None:
        """From the host, whose copy no kernel can have reached."""
        for name, content in self.first.items():
            self.device.upload(content, self.memory[name])
        for name, spare in self._spares.items():
            self.device.copy(self.memory[name], spare, self.first[name].size)

    def keep_spare(self, name: str) -> None:
        if name not in self._spares:
            self._spares[name] = self.device.upload(self.first[name])

    def restore(self, name: str) -> None:
        self.device.copy(self._spares[name], self.memory[name], self.first[name].size)


class KernelRunner(Runner):
    def __init__(
        self, held: DeviceArrays, kernel: Kernel, program: Program, launch: Launch
    ) -> None:
        self._held, self._device, self._kernel, self._launch = held, held.device, kernel, launch
        self._launcher = program.bind([self._bound(one) for one in kernel.arguments], launch)
        self.written: list[Argument] = []  # the arrays that the last `infer` changed
        self._has_run = False

    def infer(self, inputs: Tensors) -> Tensors:
        """A kernel's inputs are part of its description, so these go unused."""
        held, outputs = self._held, {}
        self.written, self._has_run = [], True
        with self._device.assigning_blame():
            held.reset()
            self._launcher.run()
            for one in self._kernel.of_kind("array"):
                first = held.first[one.name]
                found = self._device.download(held.memory[one.name], first.size)
                if not arrays.same(found[-arrays.MARGIN :], first[-arrays.MARGIN :]):
                    raise RouteError(f"The kernel writes past the end of '{one.name}'")
                if not arrays.same(found, first):
                    self.written.append(one)
                if one.output:
                    typed = found[: -arrays.MARGIN].view(dtype_named(one.type))
                    outputs[one.name] = typed.reshape(one.shape)
            for name in self._restored:
                held.keep_spare(name)
        return outputs

    def time(self, launches: int, cold: bool) -> float | None:
        if not self._has_run:  # only a launch shows which arrays need restoring
            self.infer({})
        with self._device.assigning_blame():
            return self._launcher.time(launches, cold, self._restore if self._restored else None)

    def fingerprint(self) -> str:
        return digest(asdict(self._launch))

    def notes(self) -> TimingRecord:
        return self._launcher.notes()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._launcher.free()

    @property
    def _restored(self) -> list[str]:
        return [one.name for one in self.written if one.restore]

    def _restore(self) -> None:
        for name in self._restored:
            self._held.restore(name)

    def _bound(self, one: Argument) -> Any:
        dtype = dtype_named(one.type)
        if one.kind == "local":
            return LocalBytes(self._launch.local_elements[one.name] * dtype.itemsize)
        return np.array(one.value, dtype) if one.kind == "scalar" else self._held.memory[one.name]
