"""Ties a process's life to that of the one that started it."""

import ctypes
import os
import signal
import sys
from contextlib import suppress

import psutil

SNAKEMAKE_PID, RUN_TOKEN = "ROUTETUNE_SNAKEMAKE_PID", "ROUTETUNE_RUN"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def end_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    """A grandchild that loses its parent becomes our child, where `end_descendants` finds it."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def end_descendants() -> None:
    for _ in range(10):  # one of them may fork while the others are killed
        descendants = psutil.Process().children(recursive=True)
        if not descendants:
            return
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=3)


def stop_if_abandoned() -> None:
    """Snakemake cannot stop its jobs after kill -9, so a job that waits keeps an eye on it."""
    if pid := os.environ.get(SNAKEMAKE_PID):
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE:
                return
        raise KeyboardInterrupt


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, int(value), 0, 0, 0)
