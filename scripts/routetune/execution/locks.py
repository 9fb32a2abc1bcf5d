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
        # NFS wants a file open for writing, which another user's lock file does not allow.
        files = [stack.enter_context(p.open("r+" if os.access(p, os.W_OK) else "r")) for p in paths]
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


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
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
