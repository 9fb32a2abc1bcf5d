"""Runs a worker so that no crash or hang of it outlives the call, and says who is at fault."""

import json
import os
import pickle
import re
import select
import signal
import sys
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import psutil

from routetune.errors import KilledError, MachineError, RouteError
from routetune.execution import worker
from routetune.execution.locks import memory_share
from routetune.execution.memory import ask_cluster_for_more, is_killed
from routetune.execution.pools import Slot
from routetune.execution.worker import FAULTS, Reply, Task
from routetune.processes import adopt_orphans, end_descendants, end_with_parent, stop_if_abandoned

_NOT_THE_ROUTES = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGXFSZ}
_BROKEN_MACHINE = re.compile(
    r"^.*(No space left on device|Disk quota exceeded|Input/output error|Stale file handle"
    r"|driver version is insufficient|no CUDA-capable device|Driver/library version mismatch"
    r"|CUDA initialization failure|busy or unavailable|fallen off the bus|uncorrectable ECC"
    r"|CUDA_ERROR_NO_DEVICE|error while loading shared libraries).*$",
    re.IGNORECASE | re.MULTILINE,
)


class OverdueError(RouteError):
    """The worker was still running at its time limit."""


class _Worker:
    def __init__(self, slot: Slot, log: Path) -> None:
        adopt_orphans()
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

    def ask(self, task: Task, seconds: float) -> Any:
        try:
            return result_of(*self._exchange(pickle.dumps(task), time.monotonic() + seconds))
        except psutil.TimeoutExpired as error:
            raise OverdueError(f"not finished after {seconds:g} s") from error

    def end(self) -> None:
        end_descendants()
        os.close(self._answers)
        with suppress(BrokenPipeError):
            self._tasks.close()

    def _exchange(self, task: bytes, deadline: float) -> tuple[bytes, int | None]:
        """The answer or, once the process has ended, as much as there is of it and its status."""
        text = b""
        with suppress(BrokenPipeError):
            self._tasks.write(task)
            self._tasks.flush()
        while not text.endswith(b"\n"):
            left = deadline - time.monotonic()
            if left <= 0:
                raise psutil.TimeoutExpired(0)
            if not select.select([self._answers], [], [], min(left, 0.5))[0]:
                stop_if_abandoned()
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


def result_of(answer: bytes, status: int | None) -> Any:
    """Raises the fault that a worker has reported, or that has ended it."""
    if status is not None and status < 0:
        raise KilledError(-status)
    try:
        reply = Reply(**json.loads(answer))
    except ValueError as error:
        raise RouteError(f"exited with status {status} and no result") from error
    if reply.signal:
        raise KilledError(reply.signal)
    if reply.fault:
        raise FAULTS[reply.fault](reply.message)
    return reply.result


def run_task(task: Task, slot: Slot, seconds: float, keep: bool) -> Any:
    """The task's result. Call it from a step only: it ends every child of this process.

    With `keep`, a process whose task has succeeded waits for the next such task. The caller
    must then call `dismiss_worker` before it gives up the slot.
    """
    log = task.log
    assert log is not None
    for last_try in (False, True):
        start = log.stat().st_size if log.exists() else 0
        try:
            # On a cluster a job has its own memory. Here, the other devices' workers share it.
            with memory_share(seconds, alone=last_try) if slot.key else nullcontext():
                return _attempt(task, slot, log, seconds, keep)
        except RouteError as error:
            killed_by = error.signal if isinstance(error, KilledError) else None
            if killed_by in _NOT_THE_ROUTES:
                raise MachineError(f"The job was {error}.") from error
            tail = log_tail(log, start)
            if sign := _BROKEN_MACHINE.search(f"{error}\n{tail}"):
                raise MachineError(f"The machine is at fault: {sign[0].strip()}") from error
            ask_cluster_for_more(error, tail)
            if not is_killed(error):
                raise
            if last_try:
                raise RouteError("killed twice, most likely for running out of memory") from error
    raise AssertionError("the last try returns or raises")


def _attempt(task: Task, slot: Slot, log: Path, seconds: float, keep: bool) -> Any:
    if not keep:
        dismiss_worker()
    used = bool(_kept)
    child = _kept.pop() if used else _Worker(slot, log)
    try:
        result = child.ask(task, seconds)
        if keep:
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
    return _attempt(task, slot, log, seconds, keep)


def log_tail(log: Path, start: int = 0, lines: int = 30) -> str:
    with log.open("rb") as stream:
        stream.seek(max(start, log.stat().st_size - 8000))
        return "\n".join(stream.read().decode(errors="replace").splitlines()[-lines:])
