"""Runs a worker so that no crash or hang of it outlives the call, and says who is at fault."""

import ctypes
import json
import os
import re
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from routetune.errors import ConfigError, KilledError, MachineError, RouteError
from routetune.files import Json
from routetune.jobs import worker
from routetune.jobs.early import PostponedError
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
_FAULTS = {
    "config": ConfigError,
    "machine": MachineError,
    "route": RouteError,
    "postponed": PostponedError,
}


class OverdueError(RouteError):
    """The worker was still running at its time limit."""


class _Worker:
    """One process, which is given a line of JSON for each task and answers with another."""

    def __init__(self, slot: Slot, log: Path) -> None:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # a grandchild that loses its parent becomes our child
        (their_tasks, tasks), (answers, their_answers) = os.pipe(), os.pipe()
        sys.stdout.flush()
        # A step has loaded no device library, so a fork is as fresh as a new interpreter, and
        # spares every trial the time to start one.
        if (pid := os.fork()) == 0:
            try:
                end_with_parent()
                signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that it is seen for what it is
                os.environ.update(slot.variables)
                output = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
                for number, descriptor in enumerate((their_tasks, their_answers, output)):
                    os.dup2(descriptor, number)
                for descriptor in (their_tasks, tasks, answers, their_answers, output):
                    os.close(descriptor)
                worker.main()
            finally:
                os._exit(1)
        os.close(their_tasks)
        os.close(their_answers)
        self._process, self._answers = psutil.Process(pid), answers
        self._tasks = os.fdopen(tasks, "wb")

    def ask(self, task: Json, seconds: float) -> Any:
        try:
            text, status = self._exchange(json.dumps(task).encode(), time.monotonic() + seconds)
        except psutil.TimeoutExpired as error:
            raise OverdueError(f"not finished after {seconds:g} s") from error
        if status is not None and status < 0:
            raise KilledError(-status)
        try:
            reply = json.loads(text)
        except ValueError as error:
            raise RouteError(f"exited with status {status} and no result") from error
        if "signal" in reply:
            raise KilledError(reply["signal"])
        if "fault" in reply:
            raise _FAULTS[reply["fault"]](reply["message"])
        return reply["result"]

    def end(self) -> None:
        _end_descendants()
        os.close(self._answers)
        with suppress(BrokenPipeError):
            self._tasks.close()

    def _exchange(self, line: bytes, deadline: float) -> tuple[bytes, int | None]:
        """The answer or, once the process has ended, as much as there is of it and its status."""
        text = b""
        with suppress(BrokenPipeError):
            self._tasks.write(line + b"\n")
            self._tasks.flush()
        while not text.endswith(b"\n"):
            left = deadline - time.monotonic()
            if left <= 0:
                raise psutil.TimeoutExpired(0)
            if not select.select([self._answers], [], [], min(left, 3600))[0]:
                continue
            if not (more := os.read(self._answers, 1 << 16)):
                return text, int(self._process.wait(left))
            text += more
        return text, None


_kept: list[_Worker] = []  # at most one, which has answered all its tasks without a fault


def dismiss_worker() -> None:
    """Ends the process that was kept, so that the next task gets a fresh one."""
    while _kept:
        _kept.pop().end()


def run_worker(task: Json, slot: Slot, log: Path, seconds: float) -> Any:
    """The task's result. Call it from a step only: it ends every child of this process.

    After a task that has "keep" set and succeeds, the process waits for the next such task. The
    caller must then call `dismiss_worker` before it gives up the slot.
    """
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
    if not task.get("keep"):
        dismiss_worker()
    used = bool(_kept)
    child = _kept.pop() if used else _Worker(slot, log)
    try:
        result = child.ask(task | {"log": str(log)}, seconds)
        if task.get("keep"):
            _kept.append(child)
        return result
    except RouteError as error:
        if not used or (isinstance(error, KilledError) and error.signal in _NOT_THE_ROUTES):
            raise
        with log.open("a", encoding="utf-8") as stream:
            print(f"Trying a fresh process, after this in a shared one: {error}", file=stream)
    finally:
        if not _kept:
            child.end()
    # An earlier task may have damaged the process, so only a failure in a fresh one counts.
    return _attempt(task, slot, log, seconds)


def _end_descendants() -> None:
    for _ in range(10):  # one of them may fork while the others are killed
        descendants = psutil.Process().children(recursive=True)
        if not descendants:
            return
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=3)


def end_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, int(value), 0, 0, 0)


def log_tail(log: Path, start: int = 0, lines: int = 30) -> str:
    with log.open("rb") as stream:
        stream.seek(max(start, log.stat().st_size - 8000))
        return "\n".join(stream.read().decode(errors="replace").splitlines()[-lines:])
