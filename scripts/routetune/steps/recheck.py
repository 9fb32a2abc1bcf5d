"""Exits with 0 where the device and its libraries are still those of a finished run."""

from routetune.errors import RoutetuneError
from routetune.jobs.run import Run
from routetune.study.slots import Slot


def main(run: Run) -> None:
    try:
        same = (
            run.work(Slot({}), {"action": "identify"})["environment"] == run.probed["environment"]
        )
    except (RoutetuneError, OSError):
        same = False  # the new run's probe will say what is wrong
    raise SystemExit(0 if same else 1)
