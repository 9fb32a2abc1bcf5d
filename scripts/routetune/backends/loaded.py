"""What models and kernels share: an engine that is loaded in this process, and its timing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from time import perf_counter

from routetune.backends.base import Backend, TrialSpec
from routetune.errors import MachineError, RouteError
from routetune.measure.records import TimingRecord
from routetune.measure.sampling import relative_noise, time_alone, time_beside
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

    def fingerprint(self) -> str | None:
        """Equal only for engines that run the same kernels with the same run-time settings."""
        return None

    def notes(self) -> TimingRecord:
        """Facts about the timing so far: "cuda_graph", "other_processes"."""
        return {}


class LoadingBackend(Backend):
    @abstractmethod
    def build(self, route: dict[str, str], folder: Path) -> None:
        """Writes the engine, and all that is needed to load it, into an empty folder."""

    @abstractmethod
    def open(self, folder: Path) -> Runner: ...

    @abstractmethod
    def memory_in_use(self) -> int:
        """Bytes in use on the device now. Only differences are looked at."""

    def retime(self, engines: Sequence[Path]) -> list[TimingRecord]:
        timings = []
        for engine in engines:
            with self.open(engine) as runner:
                timings.append(self._over_shapes(runner, partial(self._alone, runner)))
        return timings

    def _over_shapes(self, runner: Runner, time: Callable[[Tensors], TimingRecord]) -> TimingRecord:
        """Where the engine takes inputs, this gives it those of each timed shape first."""
        return time({}) | runner.notes()

    def _timing(self, runner: Runner, spec: TrialSpec, fingerprint: str | None) -> TimingRecord:
        if fingerprint and (known := spec.known_timing(fingerprint)):
            return known
        began = perf_counter()
        timing = self._over_shapes(runner, partial(self._time, runner, spec))
        return timing | {"timing_s": perf_counter() - began}

    def _alone(self, runner: Runner, _timed: Tensors) -> TimingRecord:
        return time_alone(runner, self.settings.timing)

    def _time(self, runner: Runner, spec: TrialSpec, timed: Tensors) -> TimingRecord:
        if spec.default is not None:
            beside = self._beside(runner, spec.default, timed)
            return beside or time_alone(runner, self.settings.timing)
        # The default route is timed against fresh copies of itself. Any gain there is noise.
        timing = time_alone(runner, self.settings.timing)
        repeats = [self._beside(runner, spec.folder, timed) for _ in range(_NOISE_REPEATS)]
        ratios = [r["median_ms"] / r["default"]["median_ms"] for r in repeats if r]
        return timing | {"noise": relative_noise(ratios)}

    def _beside(self, runner: Runner, default: Path, timed: Tensors) -> TimingRecord | None:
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
