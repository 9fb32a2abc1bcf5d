"""Whether a delivered engine keeps its study's limit on the samples at hand.

A search leaves a margin for inputs that it has not seen. These are such inputs, so none is asked.
"""

from routetune.errors import RouteError
from routetune.measure.records import AccuracyRecord
from routetune.measure.settings import SCORE
from routetune.model.listing import listed
from routetune.report.checks import Check, Status
from routetune.study.confirming import checked_in_full
from routetune.study.examining import Bench

_EXACT: AccuracyRecord = {"losses": {}}  # as the default's, it gives the strictest automatic limit


def check_accuracy(bench: Bench) -> Check:
    study, task, tolerance = bench.study, bench.task, bench.study.tolerance
    if not study.workload.rechecks:
        return Check(
            Status.UNCHECKED,
            f"The {study.settings.backend} back end checks outputs only as it builds. To "
            "pass without this check, add --skip accuracy.",
        )
    real = study.workload.samples or tolerance.metric == SCORE
    if not real and tolerance.threshold is not None and (not task.tuned or task.tuned["lossy"]):
        why = "The limit is meant for real samples, and none is here. Give some with --inputs."
        return Check(Status.UNCHECKED, why)
    if bench.needs_trial:
        bench.default()
    try:
        record = checked_in_full(study, bench.backend, bench.engine)
    except RouteError as error:
        return Check(Status.FAILED, f"{str(error).rstrip('.')}.")
    breach = tolerance.breach(record, _EXACT)
    if breach and not record["fault"] and (tolerance.threshold is None or record["discrete"]):
        default = checked_in_full(study, bench.backend, bench.default())
        breach = tolerance.breach(record, default)
    return _judged(bench, record, breach)


def _judged(bench: Bench, record: AccuracyRecord, breach: str | None) -> Check:
    study, tolerance, count = bench.study, bench.study.tolerance, record["samples"]
    origin = "given" if bench.task.own_inputs else "study" if study.settings.inputs else "generated"
    origin = "evaluate" if tolerance.metric == SCORE else origin
    samples = f"{count:,} {'generated ' * (origin == 'generated')}sample{'s' * (count != 1)}"
    where = "the data of accuracy.evaluate" if origin == "evaluate" else samples
    loss, limit = tolerance.loss(record), tolerance.threshold
    figures = {"metric": tolerance.metric, "loss": loss, "threshold": limit}
    figures |= {"samples": count, "origin": origin}
    if breach and not (bench.task.knows_limit or record["fault"]):
        text = (
            f"On {where}, {breach}. That is the automatic limit, since the folder is too old "
            "to record the study's own. Give that with --metric and --threshold."
        )
        return Check(Status.UNCHECKED, text, figures)
    if breach:
        return Check(Status.FAILED, f"On {where}, {breach}.", figures)
    if loss is None:
        return Check(Status.UNCHECKED, "No output is compared with a reference.", figures)
    what = "the score drops by" if origin == "evaluate" else f"the {tolerance.metric} loss is"
    within = "the automatic limit" if limit is None else f"{limit:g}"
    text = f"On {where}, {what} {loss:.3g}, within {within}."
    if origin == "study":
        text += "\nThey are the study's own, and so not new. Give others with --inputs."
    elif origin == "evaluate" and bench.task.own_inputs:
        text += "\nThe samples that you gave were only run, since the limit is on the score."
    given = len(listed(study.settings.inputs)) if origin == "given" else 0
    if (study.settings.fit_inputs or study.settings.mix) and count < given:
        figures["files"] = given
        text += (
            f"\nYou gave {given:,} files. The study is for some shapes of a list, so files of "
            "other shapes were left out, or else joined into batches."
        )
    return Check(Status.PASSED, text, figures)
