"""The trial of a kernel's launch. An engine is the program with its row of the result table."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import ClassVar

from routetune.backends.base import Identity, Outcome, Setup, TrialSpec, Workload
from routetune.backends.kernel import references, table
from routetune.backends.kernel.description import Kernel, Launch
from routetune.backends.kernel.device import KernelDevice, Limits, Program
from routetune.backends.kernel.runner import DeviceArrays, KernelRunner
from routetune.backends.kernel.source import with_defines
from routetune.backends.loaded import LoadingBackend
from routetune.measure.records import TimingRecord
from routetune.measure.sampling import time_alone
from routetune.measure.tolerance import floor_for
from routetune.model.tensors import dtype_named
from routetune.space.knobs import database


class KernelBackend(LoadingBackend):
    engine_file = table.JSON_FILE
    beside_engine: ClassVar[tuple[str, ...]] = (table.CLTUNER_FILE,)
    source_file: ClassVar[str]  # in an engine's folder: the source, with its headers and defines
    program_file: ClassVar[str]  # what is loaded, which may be the same

    @abstractmethod
    def open_device(self) -> KernelDevice: ...

    @cached_property
    def device(self) -> KernelDevice:
        return self.open_device()

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel.of(self.workload.details)

    def prepare(self) -> Workload:
        from routetune.backends.kernel.prepare import prepare_kernel  # slow to import

        return prepare_kernel(self.settings, self._source)

    def identify(self) -> Identity:
        return Identity(self.device.environment(), database("launch", []))

    def set_up(self, kept: Path) -> Setup:
        from routetune.backends.kernel.space import LaunchSpace

        settings = self.settings
        space = LaunchSpace(self.kernel, settings.launch, self.device.limits, self._limits)
        notes = [f"the device is {self.device.name}.", *space.notes()]
        constraints = list(space.conditions)
        if settings.routes or settings.route_file or settings.constraints:
            notes.append("the config's routes and constraints choose among these.")
        own_expression = settings.routes or settings.route_file or settings.mode != "tuning"
        if settings.search == "auto" and not own_expression:
            constraints += space.without_aliases()
        outputs = [one for one in self.kernel.arguments if one.output]
        return Setup(
            floors={one.name: floor_for(one.type) for one in outputs},
            repairable=False,  # the default launch gives the references
            knobs=[knob.entry() for knob in space.knobs],
            constraints=constraints,
            notes=notes,
        )

    def trial(self, spec: TrialSpec, kept: Path) -> Outcome:
        began = perf_counter()
        self.build(spec.route, spec.folder)
        with self.open(spec.folder) as runner:
            build_s = perf_counter() - began
            self._keep_references(kept)
            accuracy = references.check(runner.infer({}), kept, self.settings.accuracy)
            fingerprint = runner.fingerprint()
            timing = spec.known_timing(fingerprint)
            if timing is None:
                began = perf_counter()
                timing = self._time(runner, spec, {}) | runner.notes()
                timing["timing_s"] = perf_counter() - began
        return Outcome(accuracy, timing, build_s, self.memory_in_use(), fingerprint)

    def retime(self, engines: Sequence[Path]) -> list[TimingRecord]:
        timings = []
        for engine in engines:
            with self.open(engine) as runner:
                runner.infer({})
                timings.append(time_alone(runner, self.settings.timing) | runner.notes())
        return timings

    def build(self, route: dict[str, str], folder: Path) -> None:
        launch = self.kernel.launch(route)
        (folder / self.source_file).write_text(self._text(launch.defines), encoding="utf-8")
        (folder / self.program_file).write_bytes(self._image(launch.defines))
        table.write_table(folder, self.kernel, self.device, launch)

    def open(self, folder: Path) -> KernelRunner:
        launch = table.read_launch(folder)
        return self._runner((folder / self.program_file).read_bytes(), launch)

    def memory_in_use(self) -> int:
        return sum(self._bytes.values())

    @property
    def _source(self) -> Path:
        return self.scratch / "kernel" / self.source_file

    @cached_property
    def _bytes(self) -> dict[str, int]:
        arrays = self.kernel.of_kind("array")
        return {one.name: math.prod(one.shape) * dtype_named(one.type).itemsize for one in arrays}

    @cached_property
    def _arrays(self) -> DeviceArrays:
        return DeviceArrays(self.device, self.kernel, self._source.parent)

    @cached_property
    def _programs(self) -> dict[bytes, Program]:
        return {}

    def _text(self, defines: dict[str, str]) -> str:
        return with_defines(self._source.read_text(encoding="utf-8"), defines)

    def _program(self, image: bytes) -> Program:
        if image not in self._programs:
            with self.device.assigning_blame():
                self._programs[image] = self.device.load(image, self.kernel)
        return self._programs[image]

    def _image(self, defines: dict[str, str]) -> bytes:
        return self.device.compile(self._text(defines), self.kernel)

    def _limits(self, defines: dict[str, str]) -> Limits:
        return self._program(self._image(defines)).limits

    def _runner(self, image: bytes, launch: Launch) -> KernelRunner:
        program = self._program(image)
        with self.device.assigning_blame():
            return KernelRunner(self._arrays, self.kernel, program, launch)

    def _keep_references(self, kept: Path) -> None:
        """From the kernel's own default, so that a fixed size or a policy is checked as well."""
        outputs = [one.name for one in self.kernel.arguments if one.output]
        if not all(references.is_whole(kept, name, self._bytes[name]) for name in outputs):
            launch = self.kernel.launch({})
            with self._runner(self._image(launch.defines), launch) as runner:
                found = runner.infer({})
                references.keep_references(found, [one.name for one in runner.written], kept)
