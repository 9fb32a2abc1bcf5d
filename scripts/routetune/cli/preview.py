"""The workflow's steps before any build, in a folder that is removed afterwards.

They leave results/ alone, so they are safe beside a run.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from routetune.backends import KINDS, choose, with_defaults
from routetune.config import Settings
from routetune.errors import RoutetuneError
from routetune.execution.pools import local_cpu, local_gpus
from routetune.execution.remote import identify
from routetune.files import Json, write_record
from routetune.gpus import installed_gpus, visible_gpus
from routetune.space.knobs import KnobDatabase
from routetune.study.folders import Results
from routetune.study.records import Request
from routetune.study.study import Study


@contextmanager
def probed(config: Json) -> Iterator[Study]:
    """A study that has its workload, its knobs and its space, and an empty store."""
    request = _request(config | {"store": None})
    with TemporaryDirectory(prefix="routetune-") as name:
        folder = Results(Path(name)).run_of(request.name)
        write_record(folder.request, request)
        log = folder.path / "preview.log"
        # A step ends every child of its process, and ours may be the shell's: `> >(tee log)`.
        for step in ("prepare", "probe"):
            command = [sys.executable, "-P", "-m", "routetune.steps", step, str(log)]
            if status := subprocess.run(command, stdin=subprocess.DEVNULL).returncode:
                error = folder.failure() or f"The {step} step ended with status {status}."
                raise RoutetuneError(error.removesuffix(f" See {log}."))
        yield Study(folder, log)


def knob_database(config: Json) -> KnobDatabase:
    """The back end's own, for which no model is needed."""
    request = _request(config)
    return identify(request.settings, request.pool.slots[0]).knobs


def _request(config: Json) -> Request:
    settings, installed = Settings.of(config), installed_gpus()
    visible = visible_gpus(installed)
    backend, _ = choose(settings, len(visible) if installed else 0, cluster=False)
    on_gpu = KINDS[backend].needs_gpu
    pool = (local_gpus(visible, None, settings.devices) if on_gpu else local_cpu())[0]
    cores = len(os.sched_getaffinity(0))
    threads = 1 if on_gpu else min(config.get("threads", cores), cores)
    config = {"name": backend} | with_defaults(backend, config)
    config |= {"backend": backend, "threads": threads}
    return Request(
        config, pool, needs_gpu=on_gpu, slots=pool.size, home=f"results/{config['name']}"
    )
