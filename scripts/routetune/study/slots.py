"""Gives each job a device of its own. Snakemake's `gpu` resource only counts them."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from routetune.files import Json, digest


@dataclass(frozen=True)
class Slot:
    variables: dict[str, str]  # for the environment of the processes that use the device


def lock(descriptor: int, how: int = fcntl.LOCK_EX) -> bool:
    """Takes a file's lock if it is free. The system lets go of it however the holder ends."""
    try:
        fcntl.flock(descriptor, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def device_slot(devices: Sequence[Json]) -> Iterator[Slot]:
    """Waits for any one of the devices. With none listed, a cluster has already chosen.

    A forked worker inherits the lock, so an orphan still holds its device.
    """
    if not devices:
        yield Slot({})
        return
    with ExitStack() as stack:
        descriptors = [_open(device["key"]) for device in devices]
        for descriptor in descriptors:
            stack.callback(os.close, descriptor)
        while True:
            for device, descriptor in zip(devices, descriptors, strict=True):
                if lock(descriptor):
                    yield Slot(device["variables"])
                    return
            time.sleep(0.05)


def _open(key: str) -> int:
    """The file is the machine's, so that other runs and other users wait as well."""
    path = Path(tempfile.gettempdir()) / f"routetune-device-{digest(key)}.lock"
    with suppress(FileExistsError):
        created = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(created, 0o444)
        os.close(created)
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
