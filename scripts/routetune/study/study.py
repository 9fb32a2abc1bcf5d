"""A study as its steps see it: the records of the steps before, and what follows from them."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from routetune.backends.base import Workload
from routetune.errors import MachineError
from routetune.execution.locks import device_slot
from routetune.execution.remote import RemoteBackend
from routetune.execution.supervise import dismiss_worker
from routetune.execution.worker import BackendSpec
from routetune.files import Record, first_changed, read_record
from routetune.measure.tolerance import Tolerance
from routetune.processes import RUN_TOKEN
from routetune.space.expression import parse_terms
from routetune.space.knobs import Knobs, knobs_of
from routetune.space.precision import Layout
from routetune.space.route import Route
from routetune.space.space import Space
from routetune.study.coverage import Coverage
from routetune.study.documents import TrialRecord
from routetune.study.folders import RunFolder, SearchFolder
from routetune.study.policy import Policies
from routetune.study.records import Prepared, Probed, Repair, Request, SearchState
from routetune.study.store import Store
from routetune.study.trials import Judge


def required(path: Path, kind: type[Record]) -> Record:
    if (record := read_record(path, kind)) is None:
        raise MachineError(f"{path} is missing or damaged. Run again to make it anew.")
    return record


class Study:
    def __init__(self, folder: RunFolder, log: Path | None = None) -> None:
        self.folder, self.log = folder, log or folder.path / "logs" / "command.log"
        self.request = required(folder.request, Request)
        self.name, self.settings = self.request.name, self.request.settings
        self.home = Path(self.request.home)

    @cached_property
    def prepared(self) -> Prepared:
        return required(self.folder.workload, Prepared)

    @property
    def workload(self) -> Workload:
        return self.prepared.workload

    @cached_property
    def probed(self) -> Probed:
        return required(self.folder.probe, Probed)

    @cached_property
    def outputs(self) -> SearchFolder:
        return SearchFolder(self.folder.path / self.probed.identity)

    @cached_property
    def store(self) -> Store:
        return self.store_of(self.probed.identity)

    def store_of(self, identity: str) -> Store:
        root = Path(self.settings.store or self.folder.results.path / ".store")
        return Store(root.expanduser().absolute() / identity)

    @cached_property
    def knobs(self) -> Knobs:
        return knobs_of(self.probed.knobs)

    @cached_property
    def repair(self) -> Repair | None:
        return read_record(self.folder.repair, Repair)

    @cached_property
    def declared_space(self) -> Space:
        return Space(parse_terms(self.probed.expression, self.knobs))

    @cached_property
    def space(self) -> Space:
        return self.declared_space.fixing(self.repair.changes if self.repair else {}, self.knobs)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.workload.layout)

    @cached_property
    def policies(self) -> Policies:
        return Policies(self.settings, self.knobs, self.layout)

    @property
    def policy_file(self) -> Path:
        """The one that a tuning run writes, and that `mode: normal` reads unless told another."""
        return Path(self.settings.policy or self.home / "policy.json").expanduser()

    @cached_property
    def tolerance(self) -> Tolerance:
        workload, setup = self.workload, self.probed.setup
        return Tolerance(
            workload.algorithm,
            workload.threshold,
            setup.floors,
            setup.ceilings,
            self.settings.accuracy.margin,
            setup.labels,
            workload.samples,
        )

    def judge(self, baseline: Route | None = None) -> Judge:
        baseline = self.space.baseline if baseline is None else baseline
        coverage = Coverage(self.workload.outputs, self.knobs, baseline)
        return Judge(self.store, self.settings, self.tolerance, baseline, self.policies, coverage)

    def timing_json(self, route: Route) -> TrialRecord:
        """Empty until the route has had a job, or has been taken from the store."""
        return read_record(self.outputs.timing(route.id), TrialRecord) or TrialRecord()

    def must_redo(self, route: Route) -> bool:
        """Under -R trial, the store's record stays until a job replaces it, but does not count."""
        return self.request.redo_trials and self.timing_json(route).get("status") in (None, "built")

    def search_state(self) -> SearchState:
        return required(self.folder.search, SearchState)

    @property
    def spec(self) -> BackendSpec:
        return self._spec(self.probed.environment)

    def _spec(self, environment: dict[str, str] | None) -> BackendSpec:
        scratch, implementation = self.folder.scratch, self.prepared.implementation
        return BackendSpec(self.settings, scratch, self.workload, environment, implementation)

    @contextmanager
    def backend(self, probing: bool = False) -> Iterator[RemoteBackend]:
        """On a device that it has to itself. Unless `probing`, that must be like the probe's."""
        spec = self._spec(None) if probing else self.spec
        patience = self.settings.budget.seconds_waiting
        with device_slot(self.request.pool.slots, patience, self.say) as slot:
            try:
                yield RemoteBackend(spec, slot, self.log)
            finally:
                dismiss_worker()

    def out_of_time(self) -> bool:
        seconds = self.settings.budget.seconds
        return seconds is not None and time.time() > self.request.started + seconds

    def is_superseded(self) -> bool:
        """A cluster's job may outlive its run, and must then leave the next one's files alone."""
        now = read_record(self.folder.request, Request)
        ours = os.environ.get(RUN_TOKEN, self.request.token)  # the job may have waited in a queue
        return now is not None and now.token not in ("", ours)

    def check_unchanged(self) -> None:
        """A result must never be stored under the identity of other bytes."""
        if self.is_superseded():
            raise KeyboardInterrupt
        if path := first_changed(self.prepared.stamps):
            raise MachineError(f"{path} changed during the run. Run again to tune the new one.")

    def label(self, line: str) -> str:
        """With the study's name, where there are several."""
        return line if self.request.studies == 1 else f"{self.name}: {line}"

    def say(self, sentence: str) -> None:
        """On the console and in the step's log."""
        with self.log.open("a", encoding="utf-8") as log:
            for stream in (log, sys.stderr):
                print(f"routetune: {self.label(sentence)}", file=stream)
