"""What trtexec reports of one route, in the terms of a trial."""

from typing import TypedDict, TypeGuard

from routetune.backends.base import Workload
from routetune.measure.records import AccuracyRecord, TimingRecord


class Result(TypedDict, total=False):
    """The file at --tuningResultFile. Another program wrote it, so each value is checked."""

    gpu_time_ms: float
    accuracy_loss: dict[str, float] | None
    accuracy_failed: bool


def timing_of(mean_ms: float) -> TimingRecord:
    """trtexec gives its tuner only the mean, which has to stand for the median too."""
    return {"mean_ms": mean_ms, "median_ms": mean_ms}


def accuracy_of(result: Result, workload: Workload) -> AccuracyRecord:
    reported, threshold = result.get("accuracy_loss") or {}, workload.threshold
    losses = {name: loss for name, loss in reported.items() if _finite(loss)}
    explained = threshold is not None and any(loss > threshold for loss in losses.values())
    fault = None
    if unmeasured := sorted(reported.keys() - losses.keys()):
        fault = f"output '{unmeasured[0]}' has a loss that is NaN or Inf"
    elif result.get("accuracy_failed") and not explained:
        fault = "trtexec's accuracy check failed"
    return {"losses": {n: {workload.algorithm: loss} for n, loss in losses.items()}, "fault": fault}


def is_time(value: object) -> TypeGuard[float]:
    return _finite(value) and value > 0


def _finite(value: object) -> TypeGuard[float]:
    """JSON's whole numbers have no limit, so this compares and does not convert."""
    return isinstance(value, int | float) and abs(value) < 1e300
