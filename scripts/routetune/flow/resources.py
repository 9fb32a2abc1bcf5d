"""What a job that holds a device asks of Snakemake and of a cluster."""

import math

from routetune.backends import BACKENDS
from routetune.files import read_json_if_whole
from routetune.study.folders import RunFolder
from routetune.study.records import Request

MOST_POOLS = 8
RESOURCES = ("gpu", "gpu_model", "runtime", "mem_mb", *(f"pool_{n}" for n in range(MOST_POOLS)))
_SPARE_MINUTES, _VERDICT_MINUTES = 10, 60
_COPIES_OF_MODEL = 10  # converting precision holds several at once


def resource(
    name: str, request: Request, folder: RunFolder, seconds: float | None, attempt: int
) -> int | str | None:
    """None leaves it unset. `seconds` is what a job of trials should take, or 0 if unknown."""
    if name == "gpu":
        return int(request.needs_gpu)
    if name.startswith("pool_"):
        return 1 if name == f"pool_{request.pool_number}" else None
    if not request.cluster:
        return 0 if name == "mem_mb" else None  # a size cannot be unset
    if name == "runtime":
        return attempt * _minutes(request.settings.budget.seconds_per_build, seconds)
    if name == "mem_mb":
        return attempt * (BACKENDS[request.settings.backend].memory_mb + _model_mb(folder))
    return request.pool.model or None


def _minutes(limit: float, seconds: float | None) -> int:
    """A route that hangs must meet its own time limit first, or it is never recorded."""
    if seconds is None:
        return max(_VERDICT_MINUTES, math.ceil(limit / 60) + _SPARE_MINUTES)
    # Until a trial has shown how long one takes, it may be the default's, which gets twice as long.
    return math.ceil((2 * (seconds or limit / 2) + limit) / 60) + _SPARE_MINUTES


def _model_mb(folder: RunFolder) -> int:
    stamps = (read_json_if_whole(folder.workload) or {}).get("stamps", {})
    size = sum(stamp[0] for stamp in stamps.values() if stamp)
    return math.ceil(_COPIES_OF_MODEL * size / 1e6)
