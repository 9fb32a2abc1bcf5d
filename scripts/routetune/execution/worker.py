"""The process that uses a device. It reads pickled tasks, and answers each with a line of JSON."""

import errno
import json
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name

from routetune.backends import BACKENDS
from routetune.backends.base import Backend, Workload
from routetune.config import Settings
from routetune.errors import ConfigError, InternalError, KilledError, MachineError, RouteError

FAULTS = {kind.__name__: kind for kind in (ConfigError, MachineError, RouteError, InternalError)}
_MACHINE_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS, errno.ESTALE}


@dataclass(frozen=True)
class BackendSpec:
    """What a back end is made from."""

    settings: Settings
    scratch: Path
    workload: Workload | None = None
    environment: dict[str, str] | None = None  # that its device must have
    implementation: str = ""  # as MODULE:CLASS, which saves a trial the look-up by name


@dataclass(frozen=True)
class Task:
    spec: BackendSpec
    call: Callable[[Backend], object]
    log: Path | None = None


@dataclass(frozen=True)
class Reply:
    result: object = None
    fault: str | None = None  # a key of FAULTS
    message: str = ""
    signal: int | None = None  # that ended a program which the back end ran


@lru_cache(maxsize=1)
def _backend(pickled: bytes) -> Backend:
    """Tasks of one spec share a back end, and so all that it has compiled and loaded."""
    spec: BackendSpec = pickle.loads(pickled)
    path = spec.implementation or BACKENDS[spec.settings.backend].implementation
    backend: Backend = resolve_name(path)(spec.settings, spec.scratch, spec.workload)
    for key, found in backend.environment().items() if spec.environment else ():
        if (expected := (spec.environment or {}).get(key)) != found:
            raise MachineError(
                f"This job has {key} '{found}', but the study has '{expected}', and their "
                "timings must not mix. Pin the GPU model with `devices: [MODEL]` in the config, "
                "or on a cluster choose like nodes with --default-resources slurm_partition=NAME "
                "or constraint=FEATURE, and run again."
            )
    return backend


def answer(task: Task) -> Reply:
    try:
        result = task.call(_backend(pickle.dumps(task.spec)))
        return Reply(json.loads(json.dumps(result, default=vars)))  # so that a fault in it shows
    except KilledError as error:
        return Reply(signal=error.signal)
    except Exception as error:
        for name, kind in FAULTS.items():
            if isinstance(error, kind):
                return Reply(fault=name, message=str(error))
        traceback.print_exc()
        blamed = _blame(error, BACKENDS[task.spec.settings.backend].libraries)
        return Reply(fault=type(blamed).__name__, message=str(blamed))


def _blame(error: Exception, libraries: tuple[str, ...]) -> Exception:
    """An unexpected exception counts against a route only if the device's library raised it."""
    broken_disk = isinstance(error, OSError) and error.errno in _MACHINE_ERRNOS
    if broken_disk or isinstance(error, ImportError):
        return MachineError(str(error))
    if isinstance(error, MemoryError):
        return RouteError("out of memory")
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    origins = (type(error).__module__, frame.f_globals.get("__name__", ""))
    if any(origin.partition(".")[0] in libraries for origin in origins):
        return RouteError(repr(error))
    return InternalError.of(error)


def main() -> None:
    # Libraries print to the standard output too, so the answer gets a copy of its own.
    channel, tasks = os.fdopen(os.dup(1), "w"), os.fdopen(0, "rb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr  # which is written line by line, so a crash loses nothing
    while tasks.peek(1):
        task: Task = pickle.load(tasks)
        if task.log:
            with task.log.open("ab") as log:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
        print(json.dumps(answer(task), default=vars), file=channel, flush=True)
    os._exit(0)  # a GPU library's clean-up may crash or hang, and there is nothing left to save


if __name__ == "__main__":
    main()
