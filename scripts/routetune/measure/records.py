"""What a check and a timing leave in the store and in the result files.

A key that is not listed here is dropped on the way to the store. Any key may be absent, since
trtexec and earlier releases measure less.
"""

from collections.abc import Mapping
from typing import TypedDict, cast

Finding = tuple[float, str]  # a figure, and where it was found
Mean = tuple[float, float, int]  # over rows: the mean, its standard error, and how many they are


class AccuracyRecord(TypedDict, total=False):
    """It has every metric, so that another algorithm or threshold needs no new trial.

    The tables are keyed by output and then by metric, and the lists name outputs.
    """

    losses: dict[str, dict[str, float]]  # the worst sample's, or for `top1` and `kl` the mean
    worst: dict[str, dict[str, Finding]]  # the figures of `outputs.measure` that are not 0
    spread: dict[str, dict[str, tuple[float, float]]]  # the samples' mean and standard deviation
    means: dict[str, dict[str, Mean]]  # for `top1` and `kl`, as are the next two
    held_out_means: dict[str, dict[str, Mean]]
    made: dict[str, dict[str, dict[str, tuple[float, int]]]]  # by made sample, the sum and rows
    discrete: list[str]
    doubtful: list[str]  # those that may hold something else than the scores of classes
    distribution: list[str]
    fault: str | None  # what is wrong whatever the threshold
    samples: int
    held_out: int
    complete: bool  # whether a check on all the samples ran to its end
    reproducible: bool
    score: float  # under accuracy.evaluate, as are the next two
    model_score: float
    score_drop: float
    check: int


class CoreUse(TypedDict):
    threads: float  # running or ready to, on average
    sleeps: float  # how often in a launch a thread gave up its core


class TimingRecord(TypedDict, total=False):
    median_ms: float
    mean_ms: float
    p90_ms: float
    p99_ms: float
    median_interval_ms: list[float]
    samples_ms: list[float]
    stopped_by: str | None
    throttled_samples: int
    default: "TimingRecord"  # of the default engine, timed in turns with this one
    noise: float | None
    shapes: list["TimingRecord"]  # of a mix, each with its `shape` and `weight`
    shape: str
    weight: float
    cuda_graph: bool
    other_processes: int
    cores: CoreUse
    cores_lost: float  # on average, to other programs, other virtual machines or a quota
    busy: str  # what disturbed it, if that outlasted the wait
    timing_s: float
    route_id: str  # of the route that was timed, which may be an earlier one with the same engine
    default_id: str


class MixedShape(TypedDict):
    label: str
    weight: float  # those of a mix add up to 1
    timed: str  # the file of its sample


class ShapeSpeedup(TypedDict):
    shape: str
    weight: float
    baseline_ms: float
    best_ms: float
    speedup: float


def statistic(timing: TimingRecord, key: str) -> float:
    """For a key that the objective picks, such as `p90_ms`."""
    return cast(Mapping[str, float], timing)[key]
