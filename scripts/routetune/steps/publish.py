"""Hands over the winning engine, and writes the summary and the table of trials."""

import shutil
from pathlib import Path

from routetune.errors import MachineError
from routetune.files import Json, file_stamp, read_json, remove_folder, token, write_json
from routetune.jobs.engines import prune_after_verdict
from routetune.jobs.outcome import OUT_OF_TIME, Outcome
from routetune.jobs.run import Run
from routetune.jobs.seal import write_seal
from routetune.report.results import RESULTS
from routetune.space.route import Route
from routetune.study.policy import REPRODUCIBLE
from routetune.study.store import holds


def main(run: Run, last_plan: str) -> None:
    verdict = read_json(run.folder / "verdict.json")
    outcome = Outcome(run, skipped_because=OUT_OF_TIME)
    default = outcome.trials[run.space.baseline]
    winner = next(route for route in outcome.trials if route.id == verdict["winner"])
    best = RESULTS / run.name / "best"
    _export(run, winner, verdict["files"][winner.id], best)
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


def _export(run: Run, winner: Route, files: Json, best: Path) -> None:
    """A copy, not a link, so that nothing done to it can reach the store."""
    if holds(best, {"files": files}):
        return
    draft = run.scratch / token()
    shutil.copytree(run.store.engine(winner.id), draft)
    if not holds(draft, {"files": files}):
        raise MachineError("The winning engine changed after it was timed. Run again.")
    best.parent.mkdir(exist_ok=True)
    remove_folder(best)
    draft.rename(best)


def _write_policy(run: Run, winner: Route, verdict: Json) -> None:
    accuracy = (run.store.manifest(winner.id) or {})["accuracy"]
    tuned = {
        "environment": run.probed["environment"],
        "speedup": verdict["baseline_ms"] / verdict["best_ms"],
        "accuracy": {"metric": run.tolerance.metric, "loss": run.tolerance.loss(accuracy)},
    }
    document = run.policies.document(winner.as_dict(), accuracy.get(REPRODUCIBLE, False), tuned)
    write_json(run.policy_file, document, indent=2)


def _seal(run: Run) -> None:
    results = [path for path in (RESULTS / run.name).rglob("*") if "__pycache__" not in path.parts]
    stamps = {str(path): file_stamp(path) for path in results if path.is_file()}
    index = run.parts_folder / "parts.json"  # parts that are made later may be edited too
    stamps[str(index)] = file_stamp(index)
    outputs = [path for path in run.folder.glob("*.json") if path.name != "request.json"]
    terms = run.request["digest"]
    write_seal(run.folder / "seal.json", terms, run.prepared["stamps"] | stamps, outputs)
