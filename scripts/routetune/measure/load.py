"""Whether other programs disturbed a timing, and whether a gain may be their doing."""

import math
from collections.abc import Sequence
from statistics import median

from routetune.measure.records import TimingRecord

MOST_CORES_LOST = 0.15  # a median stands up to less, and a desktop at rest takes far less
IDLE_PERCENT = 3  # of a GPU's time, below which a process only holds its memory
_UNLIKE = 1.2  # times as many threads at work
_LEAST_GAIN = 1.05  # that the quickest samples must show, for a winner on a busy machine


def disturbance(timing: TimingRecord, on_gpu: bool) -> str | None:
    """A GPU's own clock times its work, and so does not count the host's delays."""
    if others := timing.get("other_processes"):
        return f"{others} other process{'es' * (others > 1)} used the GPU"
    if not on_gpu and (lost := timing.get("cores_lost", 0)) > MOST_CORES_LOST:
        return f"other programs or a CPU quota took {lost:.1f} cores from the engine"
    return None


def shares_cores_alike(ours: Sequence[TimingRecord], theirs: Sequence[TimingRecord]) -> bool:
    """Under load, fewer threads beat more, and threads that sleep beat those that spin."""
    uses = [[t["cores"] for t in timings if "cores" in t] for timings in (ours, theirs)]
    if not all(uses):
        return True
    threads = [max(1.0, median(use["threads"] for use in one)) for one in uses]
    sleeping = {median(use["sleeps"] for use in one) >= 1 for one in uses}
    return max(threads) < _UNLIKE * min(threads) and len(sleeping) == 1


def survives_load(ours: Sequence[TimingRecord], theirs: Sequence[TimingRecord]) -> bool:
    """Whether a gain that was timed on a busy machine would be there on a quiet one too."""
    return shares_cores_alike(ours, theirs) and _quickest(theirs) > _LEAST_GAIN * _quickest(ours)


def _quickest(timings: Sequence[TimingRecord]) -> float:
    """The sample that was disturbed least."""
    samples = (ms for t in timings for ms in t.get("samples_ms") or [t["median_ms"]])
    return min(samples, default=math.inf)
