"""Times engines afresh for a verdict, and keeps what was seen of the machine meanwhile."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from routetune.errors import MachineError, RouteError
from routetune.execution.remote import RemoteBackend
from routetune.measure.records import TimingRecord, statistic
from routetune.study.quiet import Quiet
from routetune.study.study import Study


class Retimer:
    """`engines` are folders by name. The one that is named `control` is known to work."""

    def __init__(
        self, study: Study, backend: RemoteBackend, engines: Mapping[str, Path], control: str
    ) -> None:
        self._backend, self._engines, self._control = backend, engines, control
        self._quiet = Quiet(study, backend, "verdict")
        self._role = "default" if control == study.space.baseline.id else "winning"
        self.objective = f"{study.settings.objective}_ms"
        self.seen = defaultdict[str, list[TimingRecord]](list)

    def __call__(self, names: Sequence[str]) -> dict[str, float]:
        """Each engine's time. One that fails is left out."""
        folders = [self._engines[name] for name in names]
        try:
            timings = self._quiet.timed(lambda: self._backend.retime(folders), list)
        except RouteError as error:
            if set(names) == {self._control}:
                message = f"The {self._role} engine no longer runs: {error}."
                raise MachineError(message) from error
            if len(names) == 1:
                self([self._control])  # raises where the machine is at fault
                return {}
            return {name: ms for one in dict.fromkeys(names) for name, ms in self([one]).items()}
        for name, timing in zip(names, timings, strict=True):
            self.seen[name].append(timing)
        return {name: statistic(self.seen[name][-1], self.objective) for name in names}

    @property
    def timings(self) -> list[TimingRecord]:
        return [timing for timings in self.seen.values() for timing in timings]

    @property
    def busy(self) -> str | None:
        """What disturbed more of an engine's timings than the paired test leaves out."""
        for timings in self.seen.values():
            if len(whys := [t["busy"] for t in timings if "busy" in t]) > len(timings) // 5:
                return whys[0]
        return None
