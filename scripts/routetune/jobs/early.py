"""A trial that starts beside the default route's must wait for that engine before it is judged."""

import time
from pathlib import Path

from routetune.errors import RoutetuneError
from routetune.files import Json
from routetune.study.store import Store

_LEAST_PATIENCE = 30  # seconds


class PostponedError(RoutetuneError):
    """Nothing is recorded, and a later wave tries the route again."""


def await_default(store: Store, task: Json, began: float) -> None:
    """If the default's job is stuck in a queue, this one may be holding the device that it needs.

    So the wait is short, and never brings the trial near its time limit.
    """
    if not (early := task.get("early")):
        return
    patience = max(time.monotonic() - began, _LEAST_PATIENCE)
    deadline = min(time.monotonic() + patience, began + early["limit"] / 2)
    while store.manifest(task["default"]) is None:
        if time.monotonic() > deadline or any(Path(path).exists() for path in early["ended"]):
            raise PostponedError("the default route's engine is not built yet")
        time.sleep(0.1)
