"""Makes sure that the machine works, before a failure is held against a route."""

import shutil

from routetune.errors import MachineError, RouteError, RoutetuneError
from routetune.jobs.run import Run
from routetune.study.slots import Slot

_SPARE_BYTES = 16_000_000


def clear_the_machine(run: Run, slot: Slot, error: RoutetuneError) -> None:
    try:
        run.work(slot, {"action": "retime", "engines": [run.space.baseline.id]})
    except RouteError as control:
        raise MachineError(
            f"A route failed ({error}), but the default engine no longer runs either ({control}). "
            f"Nothing is recorded; run again once the machine works. See {run.log}."
        ) from control


def check_disk(run: Run, needed: int) -> None:
    for folder in (run.store.folder, run.scratch):
        if shutil.disk_usage(folder).free < needed + _SPARE_BYTES:
            raise MachineError(f"The disk that holds {folder} is full. Free some space.")
