"""One try at a route: has the back end build it, and decides who is at fault if that fails."""

import shutil
import time
from contextlib import suppress
from dataclasses import replace

from routetune.backends.base import Outcome, TrialSpec
from routetune.errors import ConfigError, InternalError, MachineError, RouteError
from routetune.execution.remote import RemoteBackend
from routetune.execution.supervise import OverdueError, log_tail
from routetune.files import replacing
from routetune.measure.records import TimingRecord
from routetune.space.route import Route
from routetune.study.confirming import check_machine
from routetune.study.documents import TrialRecord
from routetune.study.quiet import Quiet
from routetune.study.study import Study

_SPARE_BYTES = 16_000_000


class Attempt:
    """A build may start beside the default route's. It never waits for that engine, but ends with
    the status `built`, and a second job carries on from its folder or its error."""

    def __init__(self, study: Study, backend: RemoteBackend, route: Route) -> None:
        self._study, self._backend, self._route = study, backend, route
        self._store, self._baseline = study.store, study.space.baseline
        # A cluster may still be running an earlier run's job for this route.
        self._folder = study.folder.scratch / f"{study.request.token}-{route.id}"
        self._log = self._folder.with_suffix(".log")
        self._before = study.timing_json(route)

    def run(self) -> TrialRecord:
        ahead, began = self._before.get("status") == "built", time.monotonic()
        if not ahead:
            self._clear()
        elif "build_s" not in self._before:  # what is there is from a second job that was killed
            shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True, exist_ok=True)
        record = TrialRecord()
        try:
            record = self._before if ahead and "reason" in self._before else self._build(ahead)
            if "reason" in record and self._default_is_there():
                record = self._failure(record)
        finally:
            with suppress(FileNotFoundError), replacing(self._store.log(self._route.id)) as copy:
                self._store.made("logs")
                self._store.open_up(shutil.copyfile(self._log, copy))
            if record.get("status") != "built":
                self._clear()
            if self._route == self._baseline:  # whose outputs may be the references
                self._store.open_up(*self._store.folder.iterdir())
        wall_s = time.monotonic() - began + (self._before["wall_s"] if ahead else 0)
        return record | {"route": self._route.as_dict(), "wall_s": wall_s}

    def _clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._log.unlink(missing_ok=True)

    def _default_is_there(self) -> bool:
        return self._route == self._baseline or bool(self._store.manifest(self._baseline.id))

    def _build(self, ahead: bool) -> TrialRecord:
        study, store, route = self._study, self._store, self._route
        stale, began = store.manifest(route.id), time.monotonic()
        default = None if route == self._baseline else store.engine(self._baseline.id)
        spelling = study.space.spell(route)
        spec = TrialSpec(route.as_dict(), spelling, self._folder, default, store.timings.read)
        outcome, ahead_s = None, self._before.get("build_s", 0) if ahead else 0
        try:
            if not ahead and not self._default_is_there():
                outcome = self._backend.build_ahead(spec, store.folder, self._log)
                ahead_s = 0 if outcome else time.monotonic() - began
            if not outcome and not self._default_is_there():
                begun = TrialRecord(status="built")
                return begun | {"build_s": ahead_s} if any(self._folder.iterdir()) else begun
            spec = replace(spec, built=any(self._folder.iterdir()))
            outcome = self._undisturbed(spec, outcome)
        except InternalError as error:
            raise InternalError(f"{error} See {store.log(route.id)}.") from error
        except (ConfigError, RouteError) as error:
            # Once the default route is built from the same settings, it is this route's doing.
            if isinstance(error, ConfigError) and route == study.declared_space.baseline:
                raise
            record = TrialRecord(status="built", reason=str(error)[:2000])
            if isinstance(error, OverdueError):
                record["timeout_s"] = study.settings.budget.seconds_per_build
            return record | {"log_tail": log_tail(self._log)}
        self._check_disk(needed=0)  # a program may leave a cut-off engine and say nothing
        study.check_unchanged()
        size = store.add_engine(route.id, self._folder, outcome.accuracy, stale)
        return self._measured(outcome) | {
            "engine_bytes": size,
            "build_s": outcome.build_s + ahead_s,
        }

    def _undisturbed(self, spec: TrialSpec, done: Outcome | None) -> Outcome:
        def trial(spec: TrialSpec) -> Outcome:
            return self._backend.trial(spec, self._store.folder, self._log)

        def again() -> Outcome:
            shutil.rmtree(self._folder)  # the load may have had a say in the choice of its kernels
            self._folder.mkdir()
            return trial(replace(spec, built=False))

        def own(outcome: Outcome) -> list[TimingRecord]:
            return [] if "route_id" in outcome.timing else [outcome.timing]

        quiet = Quiet(self._study, self._backend, "search")
        return quiet.timed(lambda: done or trial(spec), own, again)

    def _measured(self, outcome: Outcome) -> TrialRecord:
        # An engine that equals an earlier one comes with that one's timing, and so with its ids.
        timing = outcome.timing
        timing.setdefault("default_id", self._baseline.id)
        if "busy" in timing:
            self._store.disturbed.write(self._route.id, {"why": timing["busy"]})
        if timing.setdefault("route_id", self._route.id) == self._route.id and outcome.fingerprint:
            self._store.timings.write(outcome.fingerprint, timing)
        record = TrialRecord(
            status="measured",
            accuracy=outcome.accuracy,
            timing=timing,
            memory_bytes=outcome.memory_bytes,
            fingerprint=outcome.fingerprint,
        )
        return record | {"idle": outcome.idle} if outcome.idle else record

    def _failure(self, record: TrialRecord) -> TrialRecord:
        """What to record against the route, once the machine is cleared of blame."""
        study, default = self._study, self._store.manifest(self._baseline.id)
        self._check_disk(sum(file["bytes"] for file in default["files"].values()) if default else 0)
        study.check_unchanged()
        overdue = "timeout_s" in record
        if self._route != self._baseline:
            check_machine(study, self._backend, record["reason"])
            return record | {"status": "timeout" if overdue else "failed"}
        reason, tail = record["reason"].rstrip("."), record["log_tail"]
        # A default that hangs would cost each candidate for its place an hour.
        if (overdue and not study.repair) or study.judge().trial(self._route.id):
            ending = f" Its log ends:\n{tail}" if tail else ""
            raise RouteError(f"The default route itself fails: {reason}.{ending}")
        attempts = self._before.get("attempts", 0) + 1
        first = self._before if attempts > 1 else record | {"reason": reason}
        return first | {"status": "failed", "attempts": attempts}

    def _check_disk(self, needed: int) -> None:
        for folder in (self._store.folder, self._study.folder.scratch):
            if shutil.disk_usage(folder).free < needed + _SPARE_BYTES:
                raise MachineError(f"The disk that holds {folder} is full. Free some space.")
