"""Hands over the winning engine, and writes the summary and the table of trials."""

from pathlib import Path

from routetune.files import Json, file_stamp, json_text, read_json, remove_folder
from routetune.jobs.best import current_accuracy, hand_over
from routetune.jobs.engines import prune_after_verdict
from routetune.jobs.outcome import OUT_OF_TIME, Outcome
from routetune.jobs.room import files_of
from routetune.jobs.run import Run
from routetune.jobs.seal import write_seal
from routetune.report.results import RESULTS, study_files
from routetune.space.route import Route
from routetune.study.policy import REPRODUCIBLE


def main(run: Run, last_plan: str) -> None:
    verdict = read_json(run.folder / "verdict.json")
    outcome = Outcome(run, skipped_because=OUT_OF_TIME)
    default = outcome.trials[run.space.baseline]
    winner = next(route for route in outcome.trials if route.id == verdict["winner"])
    best = RESULTS / run.name / "best"
    hand_over(run, winner, verdict["files"][winner.id])
    plan = read_json(Path(last_plan))
    out_of_builds = "budget.builds ran out" if plan["cut_short"] else None
    unfinished = out_of_builds if outcome.complete else OUT_OF_TIME
    if run.settings.mode == "tuning":
        _write_policy(run, winner, verdict)
    outcome.publish(winner, best, verdict, plan["effects"], unfinished)
    prune_after_verdict(run, list(outcome.trials.values()), default, len(outcome.trials))
    for cached in filter(Path.is_dir, list(run.scratch.iterdir())):
        remove_folder(cached)
    if outcome.complete:
        _seal(run)


def _write_policy(run: Run, winner: Route, verdict: Json) -> None:
    accuracy = current_accuracy(run, winner)
    tuned = {
        "environment": run.probed["environment"],
        "speedup": verdict["baseline_ms"] / verdict["best_ms"],
        "accuracy": {"metric": run.tolerance.metric, "loss": run.tolerance.loss(accuracy)},
    }
    document = run.policies.document(winner.as_dict(), accuracy.get(REPRODUCIBLE, False), tuned)
    files_of(run).write("policy.json", json_text(document, indent=2))


def _seal(run: Run) -> None:
    files = study_files(run.name)
    stamps = {str(files.folder / name): file_stamp(files.folder / name) for name in files.names()}
    index = run.parts_folder / "parts.json"  # parts that are made later may be edited too
    stamps[str(index)] = file_stamp(index)
    outputs = [path for path in run.folder.glob("*.json") if path.name != "request.json"]
    terms = run.request["digest"]
    write_seal(run.folder / "seal.json", terms, run.prepared["stamps"] | stamps, outputs)
