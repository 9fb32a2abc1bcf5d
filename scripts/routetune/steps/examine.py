"""The part of `verify` that needs a device. Its study is a passing one, and is no rule's."""

from pathlib import Path

from routetune.errors import RoutetuneError
from routetune.files import write_record
from routetune.report.checks import Check, Status
from routetune.study.examining import Bench, Examination, Examined, usual_shapes
from routetune.study.rechecking import check_accuracy
from routetune.study.still_faster import check_speed
from routetune.study.study import Study, required

_CHECKS = {"accuracy": check_accuracy, "speed": check_speed}


def main(study: Study, path: str) -> None:
    task = required(Path(path), Examination)
    found = Examined(environment=study.probed.environment)
    elsewhere = task.timed_at and usual_shapes(task.timed_at) != usual_shapes(study.workload.shapes)
    with study.backend() as backend:
        bench = Bench(study, backend, task)
        for name in (name for name in task.checks if name != "speed" or not elsewhere):
            try:
                found.checks[name] = _CHECKS[name](bench)
            except RoutetuneError as error:
                why = str(error).removesuffix(f" See {study.log}.").rstrip(".")
                found.checks[name] = Check(Status.UNCHECKED, f"{why}.")
        found.notes.extend(filter(None, [backend.substitution(bench.engine)]))
    write_record(study.folder.verified, found)
