"""Builds parts of the winning route again, and times them beside the winning engine."""

import math
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from routetune.backends.base import TrialSpec
from routetune.errors import ConfigError, RouteError
from routetune.execution.remote import RemoteBackend
from routetune.files import digest, token
from routetune.measure.hindsight import Changes
from routetune.measure.rebuilding import SpentError, UnusableError
from routetune.measure.records import statistic
from routetune.measure.spread import Spread
from routetune.space.constraints import Constraints
from routetune.space.route import Route
from routetune.study.confirming import check_machine
from routetune.study.documents import EngineFiles, Rebuilt, RebuiltRoute, TrialRecord
from routetune.study.outcome import OUT_OF_REBUILDS, OUT_OF_TIME
from routetune.study.retiming import Retimer
from routetune.study.store import files_in, size_of
from routetune.study.study import Study
from routetune.study.trials import Trial
from routetune.study.verdicts import usable

_CLUSTER_SECONDS = 25 * 60  # of the hour that a verdict's job has, so that a last build fits in
_MOST_MISHAPS = 2  # failed builds of a route that has worked


class Rebuilds:
    """Every sample is stored at once, so a run that is cut short loses no build."""

    def __init__(
        self, study: Study, backend: RemoteBackend, winner: Trial, files: EngineFiles
    ) -> None:
        self._study, self._backend, self._winner, self._files = study, backend, winner, files
        self._judge, self._vary = study.judge(), study.prepared.builds_vary
        self._folder, self._began = study.folder.scratch / f"rebuilt-{token()}", time.monotonic()
        conditions = [*study.settings.constraints, *study.probed.setup.constraints]
        self._constraints = Constraints(conditions, study.knobs, study.space)
        self._engines: dict[Route, Path] = {}  # where builds do not vary, one serves every sample
        self._mishaps = Counter[Route]()
        anew = study.request.redo_trials or study.request.retry_failures
        stored = None if anew else study.store.rebuilds.read(self._key(files))
        fresh = Rebuilt(routes={}, builds=0, answer=None, drawn=False, replaced=False)
        self.stored = stored or fresh
        self.spent: str | None = None  # why a build could not start
        self.fastest: tuple[float, Path, TrialRecord] | None = None  # of the winner's own route

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def save(self, files: EngineFiles | None = None) -> None:
        self._study.store.rebuilds.write(self._key(files or self._files), self.stored)

    def route(self, changes: Changes) -> Route:
        return Route(self._study.space.baseline.changes | changes)

    def taken(self, route: Changes) -> Sequence[float]:
        return self._entry(self.route(route))["samples"]

    def spread(self) -> Spread:
        return Spread.within(entry["samples"] for entry in self.stored["routes"].values())

    def room(self) -> int:
        return self._study.settings.budget.most_rebuilds - self.stored["builds"]

    def is_exact(self, route: Changes) -> bool:
        return self.same(route, self._winner.route.changes)

    def same(self, one: Changes, other: Changes) -> bool:
        routes = {self.route(one), self.route(other)}
        if self._vary or len(routes) == 1:
            return not self._vary
        for route in (route for route in routes if self.record(route) is None):
            self._engine(route)
        prints = {(self.record(route) or TrialRecord()).get("fingerprint") for route in routes}
        return len(prints) == 1 and None not in prints

    def record(self, route: Route) -> TrialRecord | None:
        """Of its trial or its first build, if it has had one. It may raise UnusableError."""
        study, trial = self._study, self._judge.trial(route.id)
        record = trial.record if trial else self._entry(route).get("record")
        if route == study.space.baseline:
            return record  # it is the yardstick, even where it is over the limits
        allowed = self._constraints(study.space.values(route))
        if not allowed or study.policies.forbidden(route.as_dict()):
            raise UnusableError
        if (trial and not trial.eligible) or (record and self._judge.objection(route, record)):
            raise UnusableError
        return record

    def take(self, route: Changes) -> None:
        built = self.route(route)
        engine, record = self._engine(built)
        engines = {"new": engine, "winner": self._study.store.engine(self._winner.route.id)}
        timer = Retimer(self._study, self._backend, engines, control="winner")
        if "new" not in timer(["new", "winner", "winner", "new"]):
            self._failed(built, TrialRecord(status="failed", reason="it does not run"))
            return
        if timer.busy:
            raise self._spend(f"the machine was busy, as {timer.busy}")
        ours, theirs = (
            fmean(math.log(statistic(timing, timer.objective)) for timing in timer.seen[name])
            for name in engines
        )
        self._entry(built)["samples"].append(sample := ours - theirs)
        self.save()
        if built == self._winner.route and not (self.fastest and self.fastest[0] < sample):
            beaten, self.fastest = self.fastest, (sample, engine, record)
            if beaten:
                shutil.rmtree(beaten[1])
        elif self._vary:
            shutil.rmtree(engine)

    def _engine(self, route: Route) -> tuple[Path, TrialRecord]:
        known = self.record(route)
        if known and not self._vary:
            if route not in self._engines and usable(self._study, route.id):
                self._engines[route] = self._study.store.engine(route.id)
            if route in self._engines:
                return self._engines[route], known
        while True:
            folder = self._folder / token()
            record = self._build(route, folder)
            if not self._judge.objection(route, record) or (
                route == self._study.space.baseline and record["status"] == "measured"
            ):
                break
            shutil.rmtree(folder)
            self._failed(route, record)
        if not known:
            self._entry(route)["record"] = record
        self._engines[route] = folder
        self.save()
        return folder, record

    def _failed(self, route: Route, record: TrialRecord) -> None:
        self._mishaps[route] += 1
        if not (self._judge.trial(route.id) or self._entry(route)["samples"]):
            self._entry(route)["record"] = record
            self.save()
            raise UnusableError
        if self._mishaps[route] >= _MOST_MISHAPS:
            why = self._judge.objection(route, record) or "it fails"
            raise self._spend(f"a route that had worked does not build again: {why[:200]}")

    def _build(self, route: Route, folder: Path) -> TrialRecord:
        study, store = self._study, self._study.store
        if self.room() <= 0:
            raise self._spend(OUT_OF_REBUILDS)
        if study.out_of_time():
            raise self._spend(OUT_OF_TIME)
        if study.request.cluster and time.monotonic() - self._began > _CLUSTER_SECONDS:
            raise self._spend("the verdict's job was near its time limit")
        folder.mkdir(parents=True)
        default, spelling = store.engine(study.space.baseline.id), study.space.spell(route)
        spec = TrialSpec(route.as_dict(), spelling, folder, default, store.timings.read)
        try:
            outcome = self._backend.trial(spec, store.folder, study.log)
            outcome.timing.pop("samples_ms", None)
            record = TrialRecord(
                status="measured",
                accuracy=outcome.accuracy,
                timing=outcome.timing,
                engine_bytes=size_of(files_in(folder)),
                memory_bytes=outcome.memory_bytes,
                fingerprint=outcome.fingerprint,
            )
        except (ConfigError, RouteError) as error:
            check_machine(study, self._backend, error)
            record = TrialRecord(status="failed", reason=str(error)[:2000])
        study.check_unchanged()
        self.stored["builds"] += 1
        return record

    def _spend(self, why: str) -> SpentError:
        self.spent = why
        return SpentError(why)

    def _entry(self, route: Route) -> RebuiltRoute:
        return self.stored["routes"].setdefault(route.id, {"samples": []})

    def _key(self, files: EngineFiles) -> str:
        study = self._study
        return digest(
            [self._winner.route.id, study.space.baseline.id, files, study.settings.objective]
        )
