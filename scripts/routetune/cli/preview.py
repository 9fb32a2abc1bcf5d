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
from routetune.errors import MachineError, RouteError, RoutetuneError
from routetune.files import Json, read_json, write_json, write_text
from routetune.gpus import installed_gpus, visible_gpus
from routetune.jobs.devices import local_cpu, local_gpus
from routetune.jobs.run import Run
from routetune.steps import prepare, probe
from routetune.study.slots import Slot

_LOG, _KNOBS = "preview.log", "knobs.json"


@contextmanager
def probed(study: Json) -> Iterator[Run]:
    """A run that has its workload, its knobs and its space, and an empty store."""
    with _unstarted(study) as run:
        _apart("prepare", run)
        _apart("probe", run)
        yield run


def knob_database(study: Json) -> Json:
    """The back end's own, for which no model is needed."""
    with _unstarted(study) as run:
        _apart("identify", run)
        return read_json(run.folder / _KNOBS)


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
        yield Run(folder, folder / _LOG)


def _apart(step: str, run: Run) -> None:
    """A step ends every child of its process, and ours may be the shell's: `> >(tee log)`."""
    command = [sys.executable, "-P", "-m", __name__, step, str(run.folder)]
    if status := subprocess.run(command, stdin=subprocess.DEVNULL).returncode:
        error = run.error() or f"The {step} step ended with status {status}."
        raise RoutetuneError(error.removesuffix(f" See {run.log}."))


def _identify(run: Run) -> None:
    try:
        identity = run.work(Slot(run.request["devices"][0]["variables"]), {"action": "identify"})
    except RouteError as error:
        raise MachineError(f"The back end does not start: {error}.") from error
    write_json(run.folder / _KNOBS, identity["knobs"])


def _main(step: str, folder: str) -> int:
    run = Run(Path(folder), Path(folder, _LOG))
    try:
        {"prepare": prepare.main, "probe": probe.main, "identify": _identify}[step](run)
    except KeyboardInterrupt:
        return 130
    except (RoutetuneError, OSError) as error:
        write_text(run.folder / "error.txt", str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
