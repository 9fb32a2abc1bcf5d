"""What a job asks of a cluster, and how soon its end is noticed."""

import asyncio
import math
import time
from pathlib import Path
from typing import Any

from routetune.config import Settings
from routetune.files import Json, file_stamp, read_json_if_whole
from routetune.jobs.run import ENDED

_SPARE_MINUTES, _VERDICT_MINUTES = 10, 60
_LEAST_MB, _COPIES_OF_MODEL = 4000, 10  # converting precision holds several at once
_WINDING_UP, _QUICK_POLL, _SLOWEST_POLL = 15, 1.5, 60  # seconds


def runtime(request: Json, folder: Path, route: str | None, attempt: int) -> int:
    """Minutes. A route that hangs must meet its own time limit first, or it is never recorded."""
    limit = Settings.of(request["config"]).budget.seconds_per_build
    if route is None:
        return attempt * max(_VERDICT_MINUTES, math.ceil(limit / 60) + _SPARE_MINUTES)
    member = read_json_if_whole(folder / "members" / f"{route}.json") or {}
    # Until a trial has shown how long one takes, it may be the default's, which gets twice as long.
    expected = member.get("seconds") or limit / 2
    return attempt * (math.ceil((2 * expected + limit) / 60) + _SPARE_MINUTES)


def mem_mb(folder: Path, attempt: int) -> int:
    stamps = (read_json_if_whole(folder / "workload.json") or {}).get("stamps", {})
    size = sum(stamp[0] for stamp in stamps.values() if stamp)
    return attempt * (_LEAST_MB + math.ceil(_COPIES_OF_MODEL * size / 1e6))


def poll_when_jobs_end(executor: Any) -> None:
    """The SLURM plugin waits 10 s longer after each poll that finds no job finished, up to three
    minutes, and a GPU stays idle until its job is seen to be over. So each job touches a file as
    it ends, which is watched in place of the scheduler and cuts the wait short."""
    seen, since = file_stamp(ENDED), -math.inf

    async def sleep(self: Any) -> None:
        nonlocal seen, since
        began = time.monotonic()
        while (waited := time.monotonic() - began) < _SLOWEST_POLL and self.wait:
            if (stamp := file_stamp(ENDED)) != seen:
                seen, since = stamp, time.monotonic()
            winding_up = time.monotonic() - since < _WINDING_UP
            if waited >= (_QUICK_POLL if winding_up else self.next_seconds_between_status_checks):
                return
            await asyncio.sleep(0.25)

    executor.sleep = sleep
