"""A back end as the steps use it: each method runs in a supervised worker, under a time limit."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from routetune.backends.base import Identity, Outcome, Setup, TrialSpec
from routetune.config import Settings
from routetune.errors import MachineError, RouteError
from routetune.execution.pools import Slot
from routetune.execution.supervise import result_of, run_task
from routetune.execution.worker import BackendSpec, Task
from routetune.measure.records import AccuracyRecord, TimingRecord
from routetune.space.precision import Sensitivities

_LEAST_SECONDS = 120  # for all but a trial, since a tight limit is meant for builds


@dataclass(frozen=True)
class RemoteBackend:
    """`times` is how many builds' worth of time a call may take."""

    spec: BackendSpec
    slot: Slot
    log: Path

    def identify(self) -> Identity:
        return msgspec.convert(self._call("identify"), Identity)

    def set_up(self, kept: Path) -> Setup:
        return msgspec.convert(self._call("set_up", kept), Setup)

    def sensitivity(self, kept: Path) -> Sensitivities:
        return dict(self._call("sensitivity", kept))

    def build_ahead(self, trial: TrialSpec, kept: Path, log: Path) -> Outcome | None:
        outcome = replace(self, log=log)._call("build_ahead", trial, kept, builds=True)
        return outcome and msgspec.convert(outcome, Outcome)

    def trial(self, trial: TrialSpec, kept: Path, log: Path) -> Outcome:
        # The default route is also timed again and again, to measure the noise.
        times = 1 if trial.default else 2
        outcome = replace(self, log=log)._call("trial", trial, kept, times=times, builds=True)
        return msgspec.convert(outcome, Outcome)

    def confirm(
        self, *engines: Path, kept: Path, hopeless: Callable[[AccuracyRecord], bool], times: int
    ) -> AccuracyRecord:
        record: AccuracyRecord = self._call("confirm", *engines, kept, hopeless, times=times)
        return record

    def substitution(self, engine: Path) -> str | None:
        sentence: str | None = self._call("substitution", engine)
        return sentence

    def retime(self, engines: Sequence[Path]) -> list[TimingRecord]:
        return list(self._call("retime", engines, times=len(engines)))

    def _call(self, method: str, *arguments: object, times: int = 1, builds: bool = False) -> Any:
        spec = self.spec
        spec.scratch.mkdir(exist_ok=True)
        seconds = times * spec.settings.budget.seconds_per_build
        return run_task(
            Task(spec, methodcaller(method, *arguments), self.log),
            self.slot,
            seconds if builds else max(seconds, _LEAST_SECONDS),
            keep=builds and bool(spec.workload and spec.workload.one_process),
        )


def run_apart(task: Task, variables: dict[str, str]) -> Any:
    """For callers other than a step, whose other children must live on. It takes no lock."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", "routetune.execution.worker"],
        input=pickle.dumps(task),
        capture_output=True,
        env=os.environ | variables,
        timeout=_LEAST_SECONDS,
    )
    return result_of(done.stdout, done.returncode)


def identify(settings: Settings, slot: Slot) -> Identity:
    with TemporaryDirectory(prefix="routetune-") as scratch:
        task = Task(BackendSpec(settings, Path(scratch)), methodcaller("identify"))
        try:
            return msgspec.convert(run_apart(task, slot.variables), Identity)
        except (RouteError, subprocess.TimeoutExpired) as error:
            raise MachineError(f"The back end does not start: {error}.") from error
