"""Times the finalists and the default afresh, and says whether an earlier verdict still stands."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import cast

from routetune.errors import MachineError, RouteError
from routetune.execution.remote import RemoteBackend
from routetune.measure.mix import by_shape
from routetune.measure.records import TimingRecord, statistic
from routetune.study.documents import Manifest, VerdictRecord
from routetune.study.store import holds
from routetune.study.study import Study
from routetune.study.trials import Trial


def terms_of(study: Study) -> list[object]:
    """The settings that a verdict depends on."""
    settings = study.settings
    return [
        settings.objective,
        settings.min_gain,
        *([settings.limits.slowdown] if settings.mix else []),
    ]


def stands(study: Study, verdict: VerdictRecord) -> bool:
    """A verdict is about files, and a route that is built again gives another engine."""
    return all(
        (manifest := _usable(study, route_id)) and manifest["files"] == files
        for route_id, files in verdict["files"].items()
    )


def _usable(study: Study, route_id: str) -> Manifest | None:
    manifest = study.store.manifest(route_id)
    if manifest is None or not holds(study.store.engine(route_id), manifest["files"]):
        return None
    judge = study.judge()
    trial = judge.trial(route_id)
    passes = trial and trial.status == "ok" and not judge.breach(trial.route, manifest["accuracy"])
    return manifest if passes else None


def reach_verdict(
    study: Study, backend: RemoteBackend, default: Trial, ranked: Sequence[Trial]
) -> VerdictRecord:
    from routetune.measure.verdict import Finalist, decide  # scipy is slow to import

    manifests = {t.route.id: m for t in (default, *ranked) if (m := _usable(study, t.route.id))}
    if default.route.id not in manifests:
        raise MachineError("The default route's engine is damaged. Run again to build it anew.")
    disturbed = {"other_processes": 0, "throttled_samples": 0}
    objective, seen = f"{study.settings.objective}_ms", defaultdict[str, list[TimingRecord]](list)

    def time_round(route_ids: Sequence[str]) -> dict[str, float]:
        try:
            timings = backend.retime([study.store.engine(route_id) for route_id in route_ids])
        except RouteError as error:
            if list(route_ids) == [default.route.id]:
                raise MachineError(f"The default engine no longer runs: {error}.") from error
            if len(route_ids) == 1:
                time_round([default.route.id])  # raises where the machine is at fault
                return {}
            return {key: ms for one in route_ids for key, ms in time_round([one]).items()}
        for key in disturbed:
            disturbed[key] = max(disturbed[key], *(cast(int, t.get(key) or 0) for t in timings))
        for key, timing in zip(route_ids, timings, strict=True):
            seen[key].append(timing)
        return {key: statistic(seen[key][-1], objective) for key in route_ids}

    usable = {
        trial.route.id: Finalist(trial.route.changes, trial.time_ms)
        for trial in ranked
        if trial.time_ms and trial.route.id in manifests
    }
    while True:
        seen.clear()
        verdict = decide(
            default.route.id, usable, time_round, study.settings.min_gain, study.settings.seed
        )
        shapes = by_shape(seen[default.route.id], seen[verdict.winner], objective)
        if all(1 / shape["speedup"] <= 1 + study.settings.limits.slowdown for shape in shapes):
            break
        del usable[verdict.winner]
    files = {key: manifests[key]["files"] for key in (default.route.id, verdict.winner)}
    more = {"files": files, "terms": terms_of(study), "shapes": shapes}
    return cast(VerdictRecord, asdict(verdict) | disturbed | more)
