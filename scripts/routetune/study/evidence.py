"""What a winner's accuracy rests on, and what that supports for inputs like the samples."""

from collections.abc import Iterable

from routetune.files import digest
from routetune.measure.confidence import CONFIDENCE, errors_for, share_bound
from routetune.measure.records import AccuracyRecord
from routetune.measure.settings import POOLED, SCORE
from routetune.report.records import Bound, Evidence
from routetune.study.coverage import unchecked
from routetune.study.study import Study
from routetune.study.trials import Trial

_ENOUGH_FOR_A_MEAN = 30  # samples, below which a standard error says little of skewed losses


def evidence(study: Study, winner: Trial, trials: Iterable[Trial]) -> Evidence:
    """The `accuracy` of a study's summary."""
    tolerance, accuracy = study.tolerance, winner.record["accuracy"]
    held_out = accuracy.get("held_out", 0) if accuracy.get("complete") else 0
    scored = tolerance.metric == SCORE  # its data, samples or not, has steered the search
    # Each lossy engine that saw the held-out samples had its own chance of passing by luck.
    others = (trial for trial in trials if study.policies.is_lossy(trial.route.as_dict()))
    seen = (t.record["accuracy"] for t in others if "complete" in t.record.get("accuracy", {}))
    tries = max(len({digest(one["losses"]) for one in seen}), 1)
    bound = None
    if held_out and not scored and accuracy["losses"]:
        bound = _bound(tolerance.metric, accuracy, tries)
    return {
        "metric": tolerance.metric,
        "loss": tolerance.loss(accuracy),
        "threshold": tolerance.threshold,
        "unchecked": unchecked(study.workload.outputs, accuracy),
        "samples": accuracy.get("samples"),
        "generated": study.workload.own_check and not study.workload.samples,
        "held_out": 0 if scored else held_out,
        "lossy": study.policies.is_lossy(winner.route.as_dict()),
        "scores": [accuracy[key] for key in ("model_score", "score") if key in accuracy] or None,
        "bound": bound,
        "confidence": bound and CONFIDENCE,
    }


def _bound(metric: str, accuracy: AccuracyRecord, tries: int) -> Bound | None:
    samples = accuracy["held_out"]
    means = [by[metric] for by in accuracy["held_out_means"].values() if metric in by]
    if metric not in POOLED or not means:
        return {"of": "inputs over the limit", "most": share_bound(0, samples, tries)}
    enough = samples >= _ENOUGH_FOR_A_MEAN
    if metric == "kl" and not enough:
        return None
    bounds = [mean + errors_for(samples, tries) * error for mean, error, _ in means if enough]
    for mean, _, rows in means if metric == "top1" else ():
        # Where the samples cannot show how far their rows go together, each counts as one.
        count = rows if enough and mean else samples
        bounds.append(share_bound(mean * count, count, tries))
    return {"of": "loss", "most": max(bounds)}
