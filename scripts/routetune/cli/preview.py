"""The workflow's steps before any build, in a folder that is removed afterwards.

They leave results/ alone, so they are safe beside a run.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from routetune.backends import BACKENDS
from routetune.errors import RoutetuneError
from routetune.execution.placement import Placement
from routetune.execution.remote import identify
from routetune.files import Json, write_record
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
    config, (pool, *_) = Placement().of(config)
    name = config.setdefault("name", config["backend"])
    needs_gpu = BACKENDS[config["backend"]].needs_gpu
    return Request(config, pool, f"results/{name}", needs_gpu=needs_gpu, slots=pool.size)
