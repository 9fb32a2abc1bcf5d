"""Hands over the winning engine, and writes the study's policy and each trial's file."""

from dataclasses import replace
from typing import cast

from routetune.backends.base import MANIFEST, TIMING_CACHE
from routetune.files import (
    Json,
    digests_of,
    json_text,
    read_json,
    remove_folder,
    stamps_of,
    write_record,
)
from routetune.report.records import Summary
from routetune.space.route import Route
from routetune.study.best import hand_over
from routetune.study.documents import VerdictRecord
from routetune.study.engines import prune_after_verdict
from routetune.study.outcome import OUT_OF_REBUILDS, OUT_OF_TIME, Standing
from routetune.study.policy import POLICY_CACHE, REPRODUCIBLE
from routetune.study.records import Published
from routetune.study.results import study_files
from routetune.study.room import files_of
from routetune.study.study import Study
from routetune.study.terms import settings_of
from routetune.study.trials import Trial


def main(study: Study) -> None:
    verdict = cast(VerdictRecord, read_json(study.outputs.verdict))
    standing = Standing(study, skipped_because=OUT_OF_TIME)
    trials = standing.trials
    winner = next(trial for route, trial in trials.items() if route.id == verdict["winner"])
    hand_over(study, study.outputs.engine, verdict, winner)
    if study.settings.mode == "tuning":
        _write_policy(study, winner, verdict)
    out_of_builds = "budget.builds ran out" if standing.state.cut_short else None
    unfinished = out_of_builds if standing.complete else OUT_OF_TIME
    published = standing.publish(winner.route, study.home / "best", verdict, unfinished)
    prune_after_verdict(study, list(trials.values()), trials[study.space.baseline], len(trials))
    for cached in list(study.folder.scratch.iterdir()):
        if cached.is_dir() and cached.name not in study.prepared.scratch:
            remove_folder(cached)
    settled = standing.complete and _is_settled(published.study)
    write_record(study.folder.published, _stamped(study, published) if settled else published)


def _is_settled(summary: Summary) -> bool:
    """Whether another run with the same settings would have nothing to add."""
    credit, retimed = summary["credit"], summary["confirmation"]
    cut_short = credit and credit["unfinished"] not in (None, OUT_OF_REBUILDS)
    return not (cut_short or summary["busy_trials"] or (retimed and retimed["busy"]))


def _write_policy(study: Study, winner: Trial, verdict: VerdictRecord) -> None:
    """It has only the credited changes, since a new build will not have the winner's luck."""
    route = Route(study.space.baseline.changes.union(verdict.get("credited", {}).items()))
    trial = study.judge().trial(route.id)
    accuracy = trial.record["accuracy"] if trial else verdict["credited_accuracy"]
    tuned: Json = {
        "environment": study.probed.environment,
        "speedup": verdict["credit"]["speedup"] if "credit" in verdict else 1.0,
        "accuracy": {"metric": study.tolerance.metric, "loss": study.tolerance.loss(accuracy)},
        "settings": settings_of(study),
        "shapes": study.workload.shapes,
        "default_route": study.space.baseline.as_dict(),
    }
    files = files_of(study)
    if cache := verdict["files"][winner.route.id].get(TIMING_CACHE):
        tuned["timing_cache"] = cache["sha256"]
        files.replace({POLICY_CACHE: study.outputs.engine / TIMING_CACHE})
    else:
        files.remove([POLICY_CACHE])
    document = study.policies.document(route.as_dict(), accuracy.get(REPRODUCIBLE, False), tuned)
    files.write("policy.json", json_text(document, indent=2))


def _stamped(study: Study, published: Published) -> Published:
    """Most result files get their names only as the job runs, so Snakemake cannot watch them."""
    folder, manifest = study.folder, study.home / "best" / MANIFEST
    # Parts that are made later may be edited too.
    files = {study.home / name for name in (*study_files(study.home).names(), "parts/parts.json")}
    read = [folder.workload, folder.probe, folder.search, *study.outputs.path.glob("*.json")]
    return replace(
        published,
        request_digest=study.request.digest,
        stamps=stamps_of({*files, study.outputs.timings} - {manifest}),
        digests=digests_of([manifest, *read]),
    )
