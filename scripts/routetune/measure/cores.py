"""What Linux says of the cores: who else is using them, and how much of them a cgroup allows.

Where it says nothing, as on other systems, nothing is seen to be wrong.
"""

import os
import resource
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_PROC = Path("/proc")
_RESOLUTION_S = 0.02  # /proc/stat counts in hundredths of a second


@dataclass(frozen=True)
class Usage:
    """Seconds since some origin, summed over the cores or the threads. Differences count."""

    wall: float = 0.0
    ours: float = 0.0  # that this process ran
    waited: float = 0.0  # that its threads were ready to run, and had no core
    others: float = 0.0  # that other processes ran on the cores that it may use
    stolen: float = 0.0  # that the hypervisor ran other machines, on an average one of those
    throttled: float = 0.0  # that a cgroup's quota held it back
    sleeps: float = 0.0  # no seconds, but how often one of its threads gave up its core

    @classmethod
    def now(cls) -> "Usage":
        wall, ours = time.perf_counter(), time.process_time()
        used, stolen = _used_and_stolen(wall)
        others = 0.0 if used is None else used - ours
        sleeps = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
        return cls(wall, ours, _waited(), others, stolen, _throttled(), sleeps)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(value + vars(other)[key] for key, value in vars(self).items()))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*(value - vars(other)[key] for key, value in vars(self).items()))

    @property
    def threads(self) -> float:
        """How many were running or ready to, on average."""
        return (self.ours + max(self.waited, 0)) / self.wall

    @property
    def cores_lost(self) -> float:
        """Threads also wait for each other, so a wait counts only as far as others were running."""
        lost = max(min(self.waited, self.others), self.throttled, self.stolen)
        return max(0.0, lost - _RESOLUTION_S) / self.wall


def quota() -> float | None:
    """The cores' worth of time that this process's cgroups allow, if any sets a limit."""
    limits = []
    for folder in _cgroups():
        first = [*_words(folder / "cpu.cfs_quota_us"), *_words(folder / "cpu.cfs_period_us")]
        words = _words(folder / "cpu.max") or first
        if len(words) == 2 and words[0].isdigit():
            limits.append(int(words[0]) / int(words[1]))
    return min(limits, default=None)


def usable_cores() -> int:
    """More threads than a quota's worth would all be stopped for a part of each period."""
    cores = len(os.sched_getaffinity(0))
    return max(1, min(cores, int(quota() or cores)))


def _used_and_stolen(wall: float) -> tuple[float | None, float]:
    """Use is all that is not idle: the kernel clocks idle time, but only samples the rest."""
    ours, tick = {f"cpu{core}" for core in os.sched_getaffinity(0)}, os.sysconf("SC_CLK_TCK")
    rows = (line.split() for line in _text(_PROC / "stat").splitlines() if line.startswith("cpu"))
    cores = [[int(word) / tick for word in row[1:9]] for row in rows if row[0] in ours]
    if not any(len(core) == 8 and core[3] for core in cores):  # a sandbox shows only zeros
        return None, 0.0
    idle, stolen = sum(core[3] + core[4] for core in cores), sum(core[7] for core in cores)
    return len(cores) * wall - idle, stolen / len(cores)


def _waited() -> float:
    rows = map(_words, _PROC.glob("self/task/*/schedstat"))
    return sum(int(row[1]) for row in rows if len(row) > 1) / 1e9


def _throttled() -> float:
    seconds = 0.0
    for words in (_words(folder / "cpu.stat") for folder in _cgroups()):
        stat = dict(zip(words[::2], words[1::2], strict=False))
        seconds += int(stat.get("throttled_usec", 0)) / 1e6
        seconds += int(stat.get("throttled_time", 0)) / 1e9  # in version 1
    return seconds


@cache
def _cgroups() -> list[Path]:
    """This process's own and those above it, in either version of the hierarchy."""
    own, folders = {}, list[Path]()
    for line in _text(_PROC / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for words in map(str.split, _text(_PROC / "self/mountinfo").splitlines()):
        (root, mount), kind, options = words[3:5], words[-3], words[-1].split(",")
        if kind in own and (kind == "cgroup2" or "cpu" in options):
            # A container sees its own cgroup as the top, under a path of the host's.
            below = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            folders += [mount / part for part in (below, *below.parents)]
    return folders


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
