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
from routetune.study.best import hand_over
from routetune.study.documents import VerdictRecord
from routetune.study.engines import prune_after_verdict
from routetune.study.outcome import OUT_OF_TIME, Standing
from routetune.study.policy import POLICY_CACHE, REPRODUCIBLE
from routetune.study.records import Published
from routetune.study.results import study_files
from routetune.study.room import files_of
from routetune.study.study import Study
from routetune.study.trials import Trial


def main(study: Study) -> None:
    verdict = cast(VerdictRecord, read_json(study.outputs.verdict))
    standing = Standing(study, skipped_because=OUT_OF_TIME)
    trials = standing.trials
    winner = next(trial for route, trial in trials.items() if route.id == verdict["winner"])
    timed = verdict["files"][winner.route.id]
    hand_over(study, study.outputs.engine, timed, winner)
    if study.settings.mode == "tuning":
        _write_policy(study, winner, verdict)
    out_of_builds = "budget.builds ran out" if standing.state.cut_short else None
    unfinished = out_of_builds if standing.complete else OUT_OF_TIME
    published = standing.publish(winner.route, study.home / "best", verdict, unfinished)
    prune_after_verdict(study, list(trials.values()), trials[study.space.baseline], len(trials))
    for cached in list(study.folder.scratch.iterdir()):
        if cached.is_dir() and cached.name not in study.prepared.scratch:
            remove_folder(cached)
    write_record(
        study.folder.published, _stamped(study, published) if standing.complete else published
    )


def _write_policy(study: Study, winner: Trial, verdict: VerdictRecord) -> None:
    tuned: Json = {
        "environment": study.probed.environment,
        "speedup": verdict["baseline_ms"] / verdict["best_ms"],
        "accuracy": {"metric": study.tolerance.metric, "loss": winner.loss},
    }
    files = files_of(study)
    if cache := verdict["files"][winner.route.id].get(TIMING_CACHE):
        tuned["timing_cache"] = cache["sha256"]
        files.replace({POLICY_CACHE: study.outputs.engine / TIMING_CACHE})
    else:
        files.remove([POLICY_CACHE])
    reproducible = winner.record["accuracy"].get(REPRODUCIBLE, False)
    document = study.policies.document(winner.route.as_dict(), reproducible, tuned)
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
