"""The workflow's steps before any build, in a folder that is removed afterwards.

They leave results/ alone, so they are safe beside a run.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from routetune.backends import KINDS, choose, with_defaults
from routetune.config import Settings
from routetune.errors import MachineError, RouteError
from routetune.files import Json, write_json
from routetune.gpus import installed_gpus, visible_gpus
from routetune.jobs.devices import local_cpu, local_gpus
from routetune.jobs.run import Run
from routetune.steps import prepare, probe
from routetune.study.slots import Slot

T = TypeVar("T")


@contextmanager
def probed(study: Json) -> Iterator[Run]:
    """A run that has its workload, its knobs and its space, and an empty store."""
    with _unstarted(study) as run:
        _apart(_probe, run)
        yield run


def knob_database(study: Json) -> Json:
    """The back end's own, for which no model is needed."""
    with _unstarted(study) as run:
        return _apart(_identify, run)


@contextmanager
def _unstarted(study: Json) -> Iterator[Run]:
    settings, installed = Settings.of(study), installed_gpus()
    visible = visible_gpus(installed)
    backend, _ = choose(settings, len(visible) if installed else 0, cluster=False)
    on_gpu = KINDS[backend].needs_gpu
    pool = (local_gpus(visible, None, settings.devices) if on_gpu else local_cpu())[0]
    cores = len(os.sched_getaffinity(0))
    threads = 1 if on_gpu else min(study.get("threads", cores), cores)
    with TemporaryDirectory(prefix="routetune-") as name:
        folder = Path(name)
        settled = {"backend": backend, "threads": threads, "store": str(folder / "store")}
        request = {
            "config": with_defaults(backend, study) | settled,
            "name": study.get("name", backend),
            "studies": 1,
            "cluster": False,
            "devices": pool.slots,
            "slots": pool.size,
        }
        write_json(folder / "request.json", request)
        yield Run(folder, folder / "preview.log")


def _apart(step: Callable[[Run], T], run: Run) -> T:
    """A step ends every child of its process, and ours may be the shell's: `> >(tee log)`."""
    with ProcessPoolExecutor(1) as pool:
        try:
            return pool.submit(step, run).result()
        except BrokenExecutor as error:
            raise MachineError("The check was killed, most likely for lack of memory.") from error


def _probe(run: Run) -> None:
    prepare.main(run)
    try:
        probe.main(run)
    except MachineError as error:
        raise MachineError(str(error).removesuffix(f" See {run.log}.")) from error


def _identify(run: Run) -> Json:
    try:
        identity = run.work(Slot(run.request["devices"][0]["variables"]), {"action": "identify"})
    except RouteError as error:
        raise MachineError(f"The back end does not start: {error}.") from error
    return dict(identity["knobs"])
