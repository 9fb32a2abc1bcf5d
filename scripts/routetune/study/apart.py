"""Runs the workflow's steps without Snakemake, in a folder that is removed afterwards.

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
from routetune.files import Json, write_record
from routetune.processes import end_with_parent
from routetune.study.folders import Results
from routetune.study.records import Request
from routetune.study.study import Study


@contextmanager
def probed(config: Json) -> Iterator[Study]:
    """A study that has its workload, its knobs and its space, and an empty store."""
    request = request_of(config | {"store": None})
    with TemporaryDirectory(prefix="routetune-") as name:
        folder = Results(Path(name)).run_of(request.name)
        write_record(folder.request, request)
        study = Study(folder, folder.path / "preview.log")
        for step in ("prepare", "probe"):
            run_step(study, step)
        yield study


def run_step(study: Study, step: str, *arguments: str) -> None:
    """A step ends every child of its process, and ours may be the shell's: `> >(tee log)`."""
    command = [sys.executable, "-P", "-m", "routetune.steps", step, str(study.log), *arguments]
    # What a user's function prints must not get into the command's own output.
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=2, preexec_fn=end_with_parent)
    if done.returncode:
        error = study.folder.failure() or f"The {step} step ended with status {done.returncode}."
        raise RoutetuneError(error.removesuffix(f" See {study.log}."))


def request_of(config: Json) -> Request:
    config, (pool, *_) = Placement().of(config)
    name = config.setdefault("name", config["backend"])
    needs_gpu = BACKENDS[config["backend"]].needs_gpu
    return Request(config, pool, f"results/{name}", needs_gpu=needs_gpu, slots=pool.size)
