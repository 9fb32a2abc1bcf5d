"""Runs a worker so that no crash or hang of it outlives the call, and says who is at fault."""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from routetune.errors import ConfigError, KilledError, MachineError, RouteError
from routetune.files import Json
from routetune.study.slots import Slot

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_NOT_THE_ROUTES = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGXFSZ}
_BROKEN_MACHINE = re.compile(
    r"^.*(No space left on device|Disk quota exceeded|Input/output error|Stale file handle"
    r"|driver version is insufficient|no CUDA-capable device|Driver/library version mismatch"
    r"|CUDA initialization failure|busy or unavailable|fallen off the bus|uncorrectable ECC"
    r"|CUDA_ERROR_NO_DEVICE|error while loading shared libraries).*$",
    re.IGNORECASE | re.MULTILINE,
)
_FAULTS = {"config": ConfigError, "machine": MachineError, "route": RouteError}


class OverdueError(RouteError):
    """The worker was still running at its time limit."""


def run_worker(task: Json, slot: Slot, log: Path, seconds: float) -> Any:
    """The task's result. Call it from a step only: it ends every child of this process."""
    log.parent.mkdir(parents=True, exist_ok=True)
    for last_try in (False, True):
        start = log.stat().st_size if log.exists() else 0
        try:
            return _attempt(task, slot, log, seconds)
        except RouteError as error:
            killed_by = error.signal if isinstance(error, KilledError) else None
            if killed_by in _NOT_THE_ROUTES:
                raise MachineError(f"The job was {error}.") from error
            if sign := _BROKEN_MACHINE.search(f"{error}\n{log_tail(log, start)}"):
                raise MachineError(f"The machine is at fault: {sign[0].strip()}") from error
            # The system kills what runs out of memory, but so may a user. Only one comes back.
            if killed_by != signal.SIGKILL:
                raise
            if last_try:
                raise RouteError("killed twice, most likely for running out of memory") from error
    raise AssertionError("the last try returns or raises")


def _attempt(task: Json, slot: Slot, log: Path, seconds: float) -> Any:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # a grandchild that loses its parent becomes our child
    with (
        log.open("ab") as output,
        subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "routetune.jobs.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            env=os.environ | slot.variables,
            pass_fds=slot.locks,
            preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        ) as worker,
    ):
        try:
            text = worker.communicate(json.dumps(task).encode(), timeout=seconds)[0]
        except subprocess.TimeoutExpired as error:
            raise OverdueError(f"not finished after {seconds:g} s") from error
        finally:
            _end_descendants()
    if worker.returncode < 0:
        raise KilledError(-worker.returncode)
    try:
        reply = json.loads(text)
    except ValueError as error:
        raise RouteError(f"exited with status {worker.returncode} and no result") from error
    if "signal" in reply:
        raise KilledError(reply["signal"])
    if "fault" in reply:
        raise _FAULTS[reply["fault"]](reply["message"])
    return reply["result"]


def _end_descendants() -> None:
    for _ in range(10):  # one of them may fork while the others are killed
        descendants = psutil.Process().children(recursive=True)
        if not descendants:
            return
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=3)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, int(value), 0, 0, 0)


def log_tail(log: Path, start: int = 0, lines: int = 30) -> str:
    with log.open("rb") as stream:
        stream.seek(max(start, log.stat().st_size - 8000))
        return "\n".join(stream.read().decode(errors="replace").splitlines()[-lines:])
