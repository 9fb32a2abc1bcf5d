"""Gives each job a device of its own. Snakemake's `gpu` resource only counts them.

These are plain flocks. Other users must be able to take them and a forked worker must keep them,
and importing filelock would add a third to what a job costs.
"""

import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

from routetune.errors import MachineError
from routetune.execution.pools import Slot
from routetune.files import digest
from routetune.processes import stop_if_abandoned

_SILENT_SECONDS = 2


@contextmanager
def device_slot(
    slots: Sequence[Slot], seconds: float, say: Callable[[str], None]
) -> Iterator[Slot]:
    """Waits for any one of the devices. With none listed, a cluster has already chosen."""
    if not slots:
        yield Slot()
        return
    with first_free([_lock_file(slot.key) for slot in slots], "the device", seconds, say) as place:
        yield slots[place]


@contextmanager
def first_free(
    paths: Sequence[Path], what: str, seconds: float, say: Callable[[str], None]
) -> Iterator[int]:
    """Holds the lock of one of the files, and gives its place in the list."""
    with ExitStack() as stack:
        files = [stack.enter_context(_opened(path)) for path in paths]
        began, said = time.monotonic(), False
        while (place := next((n for n, f in enumerate(files) if _take(f.fileno())), None)) is None:
            waited = time.monotonic() - began
            if waited > seconds:
                raise MachineError(
                    f"After {seconds:g} s, {what} is still in use by {_holders(paths)}. "
                    "End that process, or raise budget.seconds_waiting."
                )
            if waited > _SILENT_SECONDS and not said:
                say(f"waiting for {what}, which is in use by {_holders(paths)}.")
                said = True
            stop_if_abandoned()
            time.sleep(0.05)
        yield place


@contextmanager
def memory_share(seconds: float, alone: bool) -> Iterator[None]:
    """Every worker has a share of the machine's memory. `alone` waits for all of it, and keeps new
    workers out meanwhile. After `seconds` either goes ahead, so a stopped run blocks no other."""
    deadline = time.monotonic() + seconds
    with _opened(_lock_file("memory queue")) as queue, _opened(_lock_file("memory")) as memory:
        share = fcntl.LOCK_EX if alone else fcntl.LOCK_SH
        for file, kind in ((queue, fcntl.LOCK_EX), (memory, share)):
            while not _take(file.fileno(), kind) and time.monotonic() < deadline:
                stop_if_abandoned()
                time.sleep(0.05)
        fcntl.flock(queue, fcntl.LOCK_UN)
        try:
            yield
        finally:
            fcntl.flock(memory, fcntl.LOCK_UN)  # a worker that is kept has the file open too


def _opened(path: Path) -> IO[str]:
    """NFS wants a file open for writing, which another user's lock file does not allow."""
    return path.open("r+" if os.access(path, os.W_OK) else "r")


def _take(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _holders(paths: Sequence[Path]) -> str:
    names, found = {os.path.realpath(path) for path in paths}, []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            opened = (file.fd for file in process.open_files() if file.path in names)
            if any("lock:" in Path(f"/proc/{process.pid}/fdinfo/{n}").read_text() for n in opened):
                command = " ".join(process.cmdline())[:200]
                found.append(f"process {process.pid} in {process.cwd()} ({command})")
    return " and ".join(found[:3]) or "another user's process"


def _lock_file(key: str) -> Path:
    """The file is the machine's, so that other runs and other users wait as well."""
    path = Path(tempfile.gettempdir()) / f"routetune-device-{digest(key)}.lock"
    with suppress(FileExistsError):
        created = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(created, 0o444)
        os.close(created)
    os.close(os.open(path, os.O_RDONLY | os.O_NOFOLLOW))  # refuses a link that another has put here
    return path
