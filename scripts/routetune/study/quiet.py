"""Waits out other programs' use of a device, and marks the timings that they disturbed."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from routetune.errors import RouteError
from routetune.execution.remote import RemoteBackend
from routetune.execution.rivals import cores_are_free, rivals_on_gpu
from routetune.files import digest, read_json_if_whole, write_json
from routetune.measure.load import disturbance
from routetune.measure.records import TimingRecord
from routetune.processes import stop_if_abandoned
from routetune.study.study import Study

IGNORE_LOAD = "ROUTETUNE_IGNORE_LOAD"
_SHARE_OF_RUN = 0.25  # that may go on waiting, where the load comes and goes
_PAUSE_S = 0.3
Result = TypeVar("Result")


class Quiet:
    """The jobs of one `stage` on one device share their patience, through a file.

    A spell of load gets budget.seconds_busy. It lasts until a timing is undisturbed.
    """

    def __init__(self, study: Study, backend: RemoteBackend, stage: str) -> None:
        self._study, self._backend = study, backend
        self._ledger = study.folder.scratch / f"waited-{digest([stage, backend.slot.key])}.json"

    def timed(
        self,
        measure: Callable[[], Result],
        timings: Callable[[Result], Sequence[TimingRecord]],
        again: Callable[[], Result] | None = None,
    ) -> Result:
        """A result whose timings are undisturbed or, once patience has run out, marked `busy`."""
        result = measure()
        if not timings(result):
            return result
        waited, run = read_json_if_whole(self._ledger), self._study.request.token
        if not waited or waited["run"] != run:
            waited = {"spell": 0.0, "total": 0.0}
        began, seconds = time.monotonic(), self._study.settings.budget.seconds_busy
        in_all = seconds + _SHARE_OF_RUN * (time.time() - self._study.request.started)
        deadline = began + min(seconds - waited["spell"], in_all - waited["total"])
        why = first = self.mark(timings(result))
        if why and not waited["total"] and deadline > began:
            self._study.say(f"{why}. Waiting up to {seconds:g} s for a quiet machine.")
        while why and self._wait(deadline):
            why = self.mark(timings(result := (again or measure)()))
        if first or waited["spell"]:
            spent = time.monotonic() - began if first else 0.0
            spell = waited["spell"] + spent if why else 0.0
            write_json(self._ledger, {"run": run, "spell": spell, "total": waited["total"] + spent})
        return result

    def mark(self, timings: Sequence[TimingRecord]) -> str | None:
        if os.environ.get(IGNORE_LOAD, "") not in ("", "0"):
            return None
        on_gpu = self._study.request.needs_gpu
        unwatched = [timing for timing in timings if on_gpu and "other_processes" not in timing]
        others = rivals_on_gpu(self._backend.slot) if unwatched else 0
        for timing in unwatched if others else ():
            timing["other_processes"] = others
        for timing in timings:
            if why := disturbance(timing, on_gpu):
                timing["busy"] = why
        return next((timing["busy"] for timing in timings if "busy" in timing), None)

    def _wait(self, deadline: float) -> bool:
        study = self._study
        while time.monotonic() < deadline and not study.folder.stopped.exists():
            stop_if_abandoned()
            if study.request.needs_gpu:
                time.sleep(_PAUSE_S)
                if not rivals_on_gpu(self._backend.slot):
                    return True
            elif cores_are_free(study.settings.threads, _PAUSE_S):
                return True
        return False


def forget_busy_timings(study: Study, backend: RemoteBackend) -> None:
    """Has an earlier run's disturbed trials done again, if the machine is quiet now."""
    store = study.store
    if not store.disturbed.names():
        return
    with suppress(RouteError):  # the default's engine is gone, and the trials will see the load
        engine = store.engine(study.space.baseline.id)
        if store.manifest(engine.name) and Quiet(study, backend, "").mark(backend.retime([engine])):
            return
    study.say("the trials that were timed on a busy machine are done again.")
    store.trials.remove(lambda trial: trial.get("timing", {}).get("busy"))
    store.timings.remove(lambda timing: timing.get("busy"))
    store.disturbed.remove(bool)
