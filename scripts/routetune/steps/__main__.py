"""`python -m routetune.steps STEP LOG [ARGUMENT...]`, which every rule calls.

The log is in the study's run folder, and so says which study it is.
"""

import fcntl
import gc
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from routetune.errors import InternalError, MachineError, RoutetuneError
from routetune.files import write_text
from routetune.study.folders import RunFolder
from routetune.study.study import Study

_ON_DEVICES = ("probe", "trial", "verdict", "contest", "verify")


def main(step: str, log: Path, *arguments: str) -> int:
    folder, study, remote = RunFolder.around(log), None, False
    try:
        study = Study(folder, log)
        remote = study.request.cluster and step in _ON_DEVICES
        if folder.stopped.exists() or study.is_superseded():
            return 1  # Snakemake keeps going for the other studies' sake
        with folder.results.jobs_lock.open("a+") as jobs:
            if not remote:
                # The next run waits on this for jobs that outlive their Snakemake.
                with suppress(OSError):  # a cluster's file system may have no locks
                    fcntl.flock(jobs, fcntl.LOCK_SH)
            import_module(f"routetune.steps.{step}").main(study, *arguments)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if not (study and study.is_superseded()):
            # On a cluster, another node may work.
            retry = remote and isinstance(error, MachineError | OSError)
            _note(folder, log, _message(step, error, log), stop=not retry)
        return 1
    return 0


def _message(step: str, error: Exception, log: Path) -> str:
    if isinstance(error, MemoryError):
        return f"The {step} step ran out of memory. {error}".strip()
    if isinstance(error, RoutetuneError | OSError):
        return str(error)
    return f"{InternalError.of(error)} See {log}."


def _note(folder: RunFolder, log: Path, message: str, stop: bool) -> None:
    """The run ends with this message, below Snakemake's account of the failed job."""
    try:
        write_text(folder.error, message)
        if stop:
            folder.stopped.touch()
        with log.open("a", encoding="utf-8") as stream:
            expected = isinstance(sys.exception(), RoutetuneError)
            print(message if expected else traceback.format_exc(), file=stream)
    except OSError:
        print(f"routetune: {message}", file=sys.stderr)


if __name__ == "__main__":
    # A step is short, and would spend a fifth of its time collecting garbage among its imports.
    gc.set_threshold(100_000)
    status = main(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])
    gc.freeze()
    sys.exit(status)
