"""A stored record, judged by the settings of the present run."""

import math
from dataclasses import dataclass, field

from routetune.config import Settings
from routetune.measure.load import shares_cores_alike
from routetune.measure.mix import slowed
from routetune.measure.records import AccuracyRecord, TimingRecord, statistic
from routetune.measure.tolerance import Tolerance
from routetune.space.precision import SCREEN
from routetune.space.route import Route
from routetune.study.coverage import Coverage
from routetune.study.documents import TrialRecord
from routetune.study.policy import REPRODUCIBLE, Policies
from routetune.study.store import Store


@dataclass(frozen=True)
class Trial:
    route: Route
    status: str  # ok, inaccurate, failed, timeout or skipped
    reason: str = ""
    time_ms: float | None = None  # the objective, on the scale of the default route's own timing
    noise: float | None = None
    loss: float | None = None
    eligible: bool = False  # whether it may win: ok, and within the limits
    drift: float = 0.0  # the log of the time as measured over time_ms
    refuted: bool = False  # whether it failed on the held-out samples
    record: TrialRecord = field(default_factory=TrialRecord)  # without the samples

    @property
    def screened(self) -> bool:
        """Whether it is of one part, and worked. It tells a search something, but cannot win."""
        return self.status == "ok" and SCREEN in self.record["route"]

    @property
    def busy(self) -> bool:
        """Whether other programs disturbed its timing."""
        return "busy" in self.record.get("timing", {})

    @property
    def fingerprint(self) -> str | None:
        return self.record.get("fingerprint")


class Judge:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        tolerance: Tolerance,
        baseline: Route,
        policies: Policies,
        coverage: Coverage | None = None,
    ) -> None:
        self._store, self._settings, self._policies = store, settings, policies
        self._tolerance, self._baseline, self._coverage = tolerance, baseline, coverage
        self._confirmed = set(store.confirmations.names())
        self._default = self._record(baseline.id)
        self.yardstick: AccuracyRecord | None = None  # the default route's accuracy
        if self._default:
            self.yardstick = self._confirmation(baseline) or self._default["accuracy"]

    def trial(self, route_id: str) -> Trial | None:
        """None where the route has yet to be tried."""
        record = self._record(route_id)
        if record is None:
            return None
        route = Route.of(record["route"])
        if record["status"] != "measured":
            return Trial(route, record["status"], record["reason"], record=record)
        timing = record["timing"]
        time_ms = self._time(timing)
        breach, over = self.breach(route, record["accuracy"]), self._ruled_out(route, record)
        if confirmation := None if breach else self._confirmation(route):
            record["accuracy"] |= confirmation
            breach = self.breach(route, confirmation)
        twin = "the same engine as an earlier route; their differences have no effect"
        if timing["route_id"] == self._baseline.id:
            twin = "no effect: the engine equals the default route's"
        if part := record["route"].get(SCREEN):
            over = f"tried on part {part} alone, and timed as if all the model changed alike"
        return Trial(
            route,
            status="inaccurate" if breach else "ok",
            reason=breach or over or (twin if timing["route_id"] != route_id else ""),
            time_ms=time_ms,
            drift=math.log(statistic(timing, f"{self._settings.objective}_ms") / time_ms),
            noise=timing.get("noise"),
            loss=self._tolerance.loss(record["accuracy"]),
            eligible=not breach and not over,
            refuted=bool(confirmation and breach),
            record=record,
        )

    def breach(self, route: Route, accuracy: AccuracyRecord) -> str | None:
        lossy = self._policies.is_lossy(route.as_dict())
        return self._tolerance.breach(accuracy, self.yardstick or accuracy, lossy)

    def objection(self, route: Route, record: TrialRecord) -> str | None:
        """Why a build that is no trial could not win."""
        if record["status"] != "measured":
            return record["reason"]
        return self.breach(route, record["accuracy"]) or self._ruled_out(route, record)

    def is_confirmed(self, route: Route) -> bool:
        """Whether the very engine that is stored has been checked on every sample."""
        stored, manifest = (
            self._store.confirmations.read(route.id),
            self._store.manifest(route.id),
        )
        return bool(
            stored
            and manifest
            and stored["files"] == manifest["files"]
            and self._confirmation(route)
        )

    def _confirmation(self, route: Route) -> AccuracyRecord | None:
        """One that was given up counts only under a limit that it breaks."""
        stored = self._store.confirmations.read(route.id) if route.id in self._confirmed else None
        if stored and (stored["accuracy"]["complete"] or self.breach(route, stored["accuracy"])):
            return stored["accuracy"]
        return None

    def _record(self, route_id: str) -> TrialRecord | None:
        record = self._store.trials.read(route_id)
        if record is None:
            return None
        if record["status"] == "measured":
            record["timing"].pop("samples_ms", None)
            if self._policies.need_repeats and REPRODUCIBLE not in record["accuracy"]:
                return None  # it was stored before that was measured
        elif route_id == self._baseline.id:
            return None  # the default's failure stops a run, and so is never taken from the store
        elif record.get("timeout_s", float("inf")) < self._settings.budget.seconds_per_build:
            return None  # it may finish in the time that it is given now
        return record

    def _time(self, timing: TimingRecord) -> float:
        """Fixing a knob makes a default of a route that was itself timed beside an earlier one."""
        key, ratio, seen = f"{self._settings.objective}_ms", 1.0, set()
        while "default" in timing and (other := timing["default_id"]) not in seen:
            seen.add(other)
            record = self._default if other == self._baseline.id else self._record(other)
            if record is None or "timing" not in record:
                break
            ratio = ratio * statistic(timing, key) / statistic(timing["default"], key)
            timing = record["timing"]
        return ratio * statistic(timing, key)

    def _ruled_out(self, route: Route, record: TrialRecord) -> str | None:
        if self._coverage and (why := self._coverage.bars(route, record["accuracy"])):
            return why
        limits = self._settings.limits
        for key, limit, used in (
            ("engine_mb", limits.engine_mb, record["engine_bytes"]),
            ("memory_mb", limits.memory_mb, record["memory_bytes"]),
        ):
            if limit is not None and used and used / 1e6 > limit:
                return f"it takes {used / 1e6:.4g} MB, over limits.{key} of {limit:g}"
        key, timing = f"{self._settings.objective}_ms", record["timing"]
        if route != self._baseline and (why := slowed(timing, key, limits.slowdown)):
            return why
        default = timing.get("default") or (self._default or record)["timing"]
        if "busy" in timing and not shares_cores_alike([timing], [default]):
            return "the machine was busy, and it uses the cores in another way than the default"
        return self._policies.unmet(route.as_dict(), record["accuracy"].get(REPRODUCIBLE, False))
