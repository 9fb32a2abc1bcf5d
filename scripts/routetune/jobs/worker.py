"""The process that uses a device. It reads a line of JSON a task, and answers with another."""

import errno
import json
import os
import sys
import time
import traceback
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path

from routetune.backends import backend_class
from routetune.backends.base import Backend, Order, Workload
from routetune.config import Settings
from routetune.errors import ConfigError, KilledError, MachineError, RouteError
from routetune.files import Json
from routetune.jobs.early import PostponedError, await_default
from routetune.measure.tolerance import Tolerance
from routetune.study.store import Store

_MACHINE_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS, errno.ESTALE}


@lru_cache(maxsize=1)
def _backend(terms: str) -> Backend:
    """Tasks on the same terms share a back end, and so all that it has compiled and loaded."""
    config, scratch, workload, environment = json.loads(terms)
    settings = Settings.of(config)
    backend = backend_class(settings.backend)(
        settings, Path(scratch), Workload(**workload) if workload else None
    )
    if environment is not None:
        _check_device(backend, environment)
    return backend


def perform(task: Json) -> object:
    environment = None if task["action"] == "identify" else task["environment"]
    backend = _backend(
        json.dumps([task["config"], task["scratch"], task.get("workload"), environment])
    )
    if task["action"] == "identify":
        return asdict(backend.identify())
    store = Store(Path(task["store"]))
    if task["action"] == "set_up":
        return asdict(backend.set_up(store.folder))
    if task["action"] == "survey":
        return backend.survey(store.folder)
    if task["action"] == "retime":
        return backend.retime([store.engine(route_id) for route_id in task["engines"]])
    if task["action"] == "confirm":
        tolerance, (engine, default) = Tolerance(**task["tolerance"]), task["engines"]

        def hopeless(so_far: Json) -> bool:
            return bool(tolerance.breach(so_far, task["yardstick"] or so_far, task["lossy"]))

        return backend.confirm(store.engine(engine), store.engine(default), store.folder, hopeless)
    order = Order(
        route=task["route"],
        spelling=task["spelling"],
        folder=Path(task["folder"]),
        default=store.engine(task["default"]) if task["default"] else None,
        known_timing=partial(store.read, "timings"),
        await_default=partial(await_default, store, task, time.monotonic()),
    )
    return asdict(backend.trial(order, store.folder))


def _check_device(backend: Backend, expected: dict[str, str]) -> None:
    for key, found in backend.environment().items():
        if expected.get(key) != found:
            raise MachineError(
                f"This job has {key} '{found}', but the study has '{expected.get(key)}', and their "
                "timings must not mix. Pin the GPU model with `devices: [MODEL]` in the config, "
                "or on a cluster choose like nodes with --default-resources slurm_partition=NAME "
                "or constraint=FEATURE, and run again."
            )


def answer(task: Json) -> Json:
    try:
        return {"result": perform(task)}
    except KilledError as error:
        return {"signal": error.signal}
    except ConfigError as error:
        return {"fault": "config", "message": str(error)}
    except (MachineError, ImportError) as error:
        return {"fault": "machine", "message": str(error)}
    except PostponedError as error:
        return {"fault": "postponed", "message": str(error)}
    except RouteError as error:
        return {"fault": "route", "message": str(error)}
    except Exception as error:
        traceback.print_exc()
        machine = isinstance(error, OSError) and error.errno in _MACHINE_ERRNOS
        message = "out of memory" if isinstance(error, MemoryError) else repr(error)
        return {"fault": "machine" if machine else "route", "message": message}


def main() -> None:
    # Libraries print to the standard output too, so the answer gets a copy of its own.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.stdout = sys.stderr  # which is written line by line, so a crash loses nothing
    for line in sys.stdin:
        task = json.loads(line)
        if "log" in task:
            with Path(task["log"]).open("ab") as log:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
        reply = answer(task)
        print(json.dumps(reply), file=channel, flush=True)
    os._exit(0)  # a GPU library's clean-up may crash or hang, and there is nothing left to save


if __name__ == "__main__":
    main()
