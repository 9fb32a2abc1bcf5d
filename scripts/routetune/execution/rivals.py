"""Looks for other programs on a device, while routetune itself is not using it."""

import os
import time
from contextlib import suppress

from routetune.errors import MachineError
from routetune.execution.pools import Slot
from routetune.gpus import installed_gpus, query, visible_gpus
from routetune.measure.cores import Usage
from routetune.measure.load import IDLE_PERCENT, MOST_CORES_LOST
from routetune.programs import output_of

_GPU_WINDOW_S = 1.0  # the longest period over which the driver averages a GPU's use


def cores_are_free(threads: int, seconds: float) -> bool:
    before = Usage.now()
    time.sleep(seconds)
    used = Usage.now() - before
    return used.others / used.wall <= len(os.sched_getaffinity(0)) - threads + MOST_CORES_LOST


def rivals_on_gpu(slot: Slot) -> int:
    """The processes on a GPU, unless all are idle. Without nvidia-smi, none are seen."""
    with suppress(MachineError):
        listed = output_of(["nvidia-smi", "--query-compute-apps=gpu_uuid", "--format=csv,noheader"])
        if not (uuids := listed.split()):
            return 0
        uuid = slot.key or next((gpu.uuid or "" for gpu in visible_gpus(installed_gpus())), "")
        if not (count := uuids.count(uuid)):
            return 0
        time.sleep(_GPU_WINDOW_S)  # or our own last work would count
        uses = {row[0]: row[1] for row in query("uuid", "utilization.gpu")}
        percent = uses.get(uuid, "").rstrip(" %")
        return 0 if percent.isdigit() and int(percent) < IDLE_PERCENT else count
    return 0
