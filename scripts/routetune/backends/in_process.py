"""The trial of every back end that runs an ONNX model in this process."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import ClassVar

from routetune.backends.base import Backend, Order, Outcome, Setup, Workload
from routetune.errors import ConfigError, MachineError, RouteError
from routetune.files import Json, digest, file_digest
from routetune.measure.losses import compare
from routetune.measure.sampling import time_alone, time_beside
from routetune.measure.summary import relative_noise
from routetune.measure.tolerance import floor_for
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.reference import load_references, write_references
from routetune.model.tensors import Tensors

_NOISE_REPEATS = 5


class Runner(AbstractContextManager["Runner"], ABC):
    """A loaded engine. Leaving the `with` block frees all that it holds."""

    @abstractmethod
    def infer(self, inputs: Tensors) -> Tensors:
        """Runs the engine once. Until the next call, `time` runs it on these inputs."""

    @abstractmethod
    def time(self, launches: int, cold: bool) -> float | None:
        """Milliseconds for launches back to back, after a flush of the cache if `cold`.

        None where the device's clock was throttled meanwhile.
        """

    def rest(self) -> None:
        """Returns once the engine has stopped using the device."""

    @abstractmethod
    def fingerprint(self) -> str | None:
        """Equal only for engines that run the same kernels with the same run-time settings."""

    def notes(self) -> Json:
        """Facts about the timing so far: "cuda_graph", "other_processes"."""
        return {}


class InProcess(Backend):
    # The narrowest type that the device may compute in although the model does not ask for it.
    computes_in: ClassVar[str] = "float64"

    @abstractmethod
    def build(self, route: dict[str, str], folder: Path) -> None:
        """Writes the engine, and all that is needed to load it, into an empty folder."""

    @abstractmethod
    def open(self, folder: Path) -> Runner: ...

    @abstractmethod
    def memory_in_use(self) -> int:
        """Bytes in use on the device now. Only differences are looked at."""

    @property
    def case(self) -> Case:
        return Case(**self.workload.details)

    def prepare(self) -> Workload:
        from routetune.model.prepare import prepare_case  # onnx is slow to import

        settings, accuracy = self.settings, self.settings.accuracy
        if settings.model is None or settings.trtexec:
            raise ConfigError(f"backend: {settings.backend} takes a model, and no trtexec key.")
        case = prepare_case(settings, self.scratch)
        return Workload(
            identity={
                "case": case.digest,
                "plugins": [file_digest(Path(plugin)) for plugin in case.plugins],
                "timing": asdict(settings.timing),
                "accuracy": [accuracy.atol, accuracy.rtol, accuracy.reference],
            },
            files=[*case.model_files, *settings.inputs, *settings.references, *case.plugins],
            algorithm=accuracy.algorithm,
            threshold=accuracy.threshold,
            lossy=accuracy.threshold is not None and bool(settings.inputs),
            operators=case.operators,
            details=asdict(case),
        )

    def set_up(self, kept: Path) -> Setup:
        case = self.case
        source = write_references(case, self.settings, kept)
        # Measured against itself, the default route does not show how much rounding there is.
        inner = [*case.weight_types, *([self.computes_in] if source == "default" else [])]
        floors = {
            name: max(map(floor_for, [dtype, *inner])) if floor_for(dtype) else 0.0
            for name, dtype in case.outputs.items()
        }
        return Setup(floors, against_default=source == "default")

    def trial(self, order: Order, kept: Path) -> Outcome:
        began = perf_counter()
        self.build(order.route, order.folder)
        build_s = perf_counter() - began
        timed = tensors.load(Path(self.case.timed))
        before = self.memory_in_use()
        with self.open(order.folder) as runner:
            runner.infer(timed)
            memory = max(0, self.memory_in_use() - before)
            outputs = self._outputs(runner)
            if order.default is None:
                outputs = iter(own := list(outputs))
                references = load_references(self.case, kept, otherwise=own)
            else:
                references = load_references(self.case, kept)
            accuracy = compare(zip(outputs, references, strict=True), self.settings.accuracy)
            structure = runner.fingerprint()
            fingerprint = structure and digest(structure)
            timing = order.known_timing(fingerprint) if fingerprint else None
            if timing is None:
                began = perf_counter()
                runner.infer(timed)
                timing = self._time(runner, order, timed) | runner.notes()
                timing["timing_s"] = perf_counter() - began
        return Outcome(accuracy, timing, build_s, memory, fingerprint)

    def retime(self, engines: Sequence[Path]) -> list[Json]:
        timed = tensors.load(Path(self.case.timed))
        timings = []
        for engine in engines:
            with self.open(engine) as runner:
                runner.infer(timed)
                timings.append(time_alone(runner, self.settings.timing) | runner.notes())
        return timings

    def _outputs(self, runner: Runner) -> Iterator[Tensors]:
        return (runner.infer(tensors.load(Path(sample))) for sample in self.case.samples)

    def _time(self, runner: Runner, order: Order, timed: Tensors) -> Json:
        if order.default is not None:
            beside = self._beside(runner, order.default, timed)
            return beside or time_alone(runner, self.settings.timing)
        # The default route is timed against fresh copies of itself. Any gain there is noise.
        timing = time_alone(runner, self.settings.timing)
        repeats = [self._beside(runner, order.folder, timed) for _ in range(_NOISE_REPEATS)]
        ratios = [r["median_ms"] / r["default"]["median_ms"] for r in repeats if r]
        return timing | {"noise": relative_noise(ratios)}

    def _beside(self, runner: Runner, default: Path, timed: Tensors) -> Json | None:
        """None where the device cannot hold both engines at once."""
        with ExitStack() as stack:
            try:
                other = stack.enter_context(self.open(default))
                other.infer(timed)
            except (RouteError, MemoryError) as error:
                if not default.is_dir():
                    raise MachineError("The default route's engine was deleted.") from error
                print(f"Timing alone, since the default engine does not load beside it: {error}")
                return None
            return time_beside(runner, other, self.settings.timing)
