"""Times the finalists and the default afresh, alone on one device, and decides."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict

from routetune.errors import ConfigError, MachineError, RouteError
from routetune.files import Json, digest, write_json
from routetune.jobs.confirming import confirm, is_ready
from routetune.jobs.run import Run
from routetune.measure.mix import by_shape
from routetune.measure.verdict import Finalist, decide
from routetune.study.finalists import finalists
from routetune.study.slots import Slot, device_slot
from routetune.study.store import holds
from routetune.study.trials import Trial


def main(run: Run) -> None:
    store = run.store
    while True:  # a winner that fails on the held-out samples gives way to the other finalists
        judge, entries = run.judge(), run.ledger().entries
        trials = {t.route.id: t for entry in entries if (t := judge.trial(entry.route.id))}
        default = trials.get(run.space.baseline.id)
        if default is None:
            raise MachineError("The default route's result was deleted. Run again to make it anew.")
        ranked = finalists(trials.values(), default, len(entries))
        key = digest([[t.route.id for t in (default, *ranked)], *terms_of(run)])
        verdict = store.read("verdicts", key)
        if verdict is None or verdict["other_processes"] or not stands(run, verdict):
            with device_slot(run.request["devices"]) as slot:
                verdict = _decide(run, slot, default, ranked)
            store.write("verdicts", key, verdict)
        if is_ready(run, judge, winner := trials[verdict["winner"]].route):
            break
        with device_slot(run.request["devices"]) as slot:
            confirm(run, slot, winner)
        if stands(run, verdict):
            break
    if verdict["winner"] == default.route.id and not default.eligible:
        raise ConfigError(
            f"No route is both within the limits and faster than the default, and {default.reason}."
        )
    latest = (store.read("verdicts", "latest") or {}).get("engines", [])
    pair = [default.route.id, verdict["winner"]]
    earlier = [other for other in latest if other != pair]
    store.write("verdicts", "latest", {"engines": [*earlier[-8:], pair], "key": key})
    write_json(run.folder / "verdict.json", verdict)


def terms_of(run: Run) -> list[object]:
    """The settings that a verdict depends on."""
    settings = run.settings
    return [
        settings.objective,
        settings.min_gain,
        *([settings.limits.slowdown] if settings.mix else []),
    ]


def stands(run: Run, verdict: Json) -> bool:
    """A verdict is about files, and a route that is built again gives another engine."""
    return all(
        (manifest := _usable(run, route_id)) and manifest["files"] == files
        for route_id, files in verdict["files"].items()
    )


def _usable(run: Run, route_id: str) -> Json | None:
    manifest = run.store.manifest(route_id)
    if manifest is None or not holds(run.store.engine(route_id), manifest):
        return None
    judge = run.judge()
    trial = judge.trial(route_id)
    passes = trial and trial.status == "ok" and not judge.breach(trial.route, manifest["accuracy"])
    return manifest if passes else None


def _decide(run: Run, slot: Slot, default: Trial, ranked: Sequence[Trial]) -> Json:
    manifests = {t.route.id: m for t in (default, *ranked) if (m := _usable(run, t.route.id))}
    if default.route.id not in manifests:
        raise MachineError("The default route's engine is damaged. Run again to build it anew.")
    disturbed = {"other_processes": 0, "throttled_samples": 0}
    objective, seen = f"{run.settings.objective}_ms", defaultdict[str, list[Json]](list)

    def time_round(route_ids: Sequence[str]) -> dict[str, float]:
        try:
            timings = run.work(
                slot, {"action": "retime", "engines": route_ids}, times=len(route_ids)
            )
        except RouteError as error:
            if list(route_ids) == [default.route.id]:
                raise MachineError(f"The default engine no longer runs: {error}.") from error
            if len(route_ids) == 1:
                time_round([default.route.id])  # raises where the machine is at fault
                return {}
            return {key: ms for one in route_ids for key, ms in time_round([one]).items()}
        for key in disturbed:
            disturbed[key] = max(disturbed[key], *(timing.get(key) or 0 for timing in timings))
        for key, timing in zip(route_ids, timings, strict=True):
            seen[key].append(timing)
        return {key: timing[objective] for key, timing in zip(route_ids, timings, strict=True)}

    usable = {
        trial.route.id: Finalist(trial.route.changes, trial.time_ms)
        for trial in ranked
        if trial.time_ms and trial.route.id in manifests
    }
    while True:
        seen.clear()
        verdict = decide(
            default.route.id, usable, time_round, run.settings.min_gain, run.settings.seed
        )
        shapes = by_shape(seen[default.route.id], seen[verdict.winner], objective)
        if all(1 / shape["speedup"] <= 1 + run.settings.limits.slowdown for shape in shapes):
            break
        del usable[verdict.winner]
    files = {key: manifests[key]["files"] for key in (default.route.id, verdict.winner)}
    return asdict(verdict) | disturbed | {"files": files, "terms": terms_of(run), "shapes": shapes}
