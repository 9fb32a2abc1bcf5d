"""Times the finalists and the default afresh, and says whether an earlier verdict still stands."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import cast

from routetune.errors import MachineError
from routetune.execution.remote import RemoteBackend
from routetune.measure.load import survives_load
from routetune.measure.mix import by_shape
from routetune.study.documents import Manifest, VerdictRecord
from routetune.study.retiming import Retimer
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


def is_provisional(verdict: VerdictRecord) -> bool:
    """Whether it was reached on a busy machine, or by a release that did not look."""
    return bool(verdict.get("busy", True) or verdict["other_processes"])


def stands(study: Study, verdict: VerdictRecord) -> bool:
    """A verdict is about files, and a route that is built again gives another engine."""
    return all(
        (manifest := usable(study, route_id)) and manifest["files"] == files
        for route_id, files in verdict["files"].items()
    )


def usable(study: Study, route_id: str) -> Manifest | None:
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

    manifests = {t.route.id: m for t in (default, *ranked) if (m := usable(study, t.route.id))}
    if default.route.id not in manifests:
        raise MachineError("The default route's engine is damaged. Run again to build it anew.")
    standing = {
        trial.route.id: Finalist(trial.route.changes, trial.time_ms, _seen(study, trial, default))
        for trial in ranked
        if trial.time_ms and trial.route.id in manifests
    }
    engines, baseline = {key: study.store.engine(key) for key in manifests}, default.route.id
    busy, withheld, settings = None, list[str](), study.settings
    while True:
        timer = Retimer(study, backend, engines, control=baseline)
        verdict = decide(baseline, standing, timer, settings.min_gain, settings.seed)
        busy, winner = busy or timer.busy, verdict.winner
        if winner == baseline:
            break
        if timer.busy and not survives_load(timer.seen[winner], timer.seen[baseline]):
            withheld.append(winner)
            # The others that were timed need no paired test to meet the same end.
            for key in standing.keys() & timer.seen.keys():
                if not survives_load(timer.seen[key], timer.seen[baseline]):
                    del standing[key]
        elif keeps_each_shape(study, timer, baseline, winner):
            break
        else:
            del standing[winner]
    more = {
        "other_processes": max(timing.get("other_processes", 0) for timing in timer.timings),
        "throttled_samples": max(timing.get("throttled_samples", 0) for timing in timer.timings),
        "busy": busy,
        "withheld": withheld,
        "files": {key: manifests[key]["files"] for key in (baseline, winner)},
        "terms": terms_of(study),
        "shapes": by_shape(timer.seen[baseline], timer.seen[winner], timer.objective),
    }
    return cast(VerdictRecord, asdict(verdict) | more)


def _seen(study: Study, trial: Trial, default: Trial) -> tuple[float, float] | None:
    """The bounds of a trial's speedup. Where builds vary, it may have been another engine's."""
    if study.prepared.builds_vary or trial.busy or not (trial.time_ms and default.time_ms):
        return None
    reach = math.exp(2 * math.hypot(trial.noise or 0, default.noise or 0))
    return default.time_ms / trial.time_ms / reach, default.time_ms / trial.time_ms * reach


def keeps_each_shape(study: Study, timer: Retimer, theirs: str, ours: str) -> bool:
    """Whether an engine is within limits.slowdown of another at every shape of a mix."""
    shapes = by_shape(timer.seen[theirs], timer.seen[ours], timer.objective)
    return all(1 / shape["speedup"] <= 1 + study.settings.limits.slowdown for shape in shapes)
