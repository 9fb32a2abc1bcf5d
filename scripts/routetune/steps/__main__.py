"""`python -m routetune.steps STEP RUN_FOLDER LOG [ARGUMENT...]`, which every rule calls."""

import fcntl
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from routetune.errors import MachineError, RoutetuneError
from routetune.files import write_text
from routetune.jobs.run import ENDED, RUNS, Run

_ON_DEVICES = ("probe", "trial", "verdict")
_AFTERWARDS = ("salvage", "gather", "recheck")


def main(step: str, folder: str, log: str, *arguments: str) -> int:
    remote = False
    try:
        run = Run(Path(folder), Path(log))
        remote = run.request["cluster"] and step in _ON_DEVICES
        if run.stopped.exists() and step not in _AFTERWARDS:
            return 1  # Snakemake keeps going for the other studies' sake
        Path(log).parent.mkdir(exist_ok=True)
        with (RUNS / "jobs.lock").open("a+") as jobs:
            if not remote:
                # The next run waits on this for jobs that outlive their Snakemake.
                with suppress(OSError):  # a cluster's file system may have no locks
                    fcntl.flock(jobs, fcntl.LOCK_SH)
            import_module(f"routetune.steps.{step}").main(run, *arguments)
    except KeyboardInterrupt:
        return 130
    except (RoutetuneError, OSError) as error:
        try:
            # The run ends with this message, below Snakemake's account of the failed job.
            write_text(Path(folder) / "error.txt", str(error))
            if not (remote and isinstance(error, MachineError | OSError)):  # another node may work
                (Path(folder) / "stopped").touch()
            with Path(log).open("a", encoding="utf-8") as stream:
                print(error, file=stream)
        except OSError:
            print(f"routetune: {error}", file=sys.stderr)
        return 1
    finally:
        if remote:
            with suppress(OSError):
                ENDED.touch()
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
