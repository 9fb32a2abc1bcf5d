"""`python -m routetune.steps STEP RUN_FOLDER LOG [ARGUMENT...]`, which every rule calls."""

import fcntl
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from routetune.errors import RoutetuneError
from routetune.files import write_text
from routetune.jobs.run import RUNS, Run


def main(step: str, folder: str, log: str, *arguments: str) -> int:
    try:
        Path(log).parent.mkdir(exist_ok=True)
        with (RUNS / "jobs.lock").open("a+") as jobs:
            # The next run waits on this for jobs that outlive their Snakemake.
            with suppress(OSError):  # a cluster's file system may have no locks
                fcntl.flock(jobs, fcntl.LOCK_SH)
            import_module(f"routetune.steps.{step}").main(Run(Path(folder), Path(log)), *arguments)
    except KeyboardInterrupt:
        return 130
    except (RoutetuneError, OSError) as error:
        try:
            # The run ends with this message, below Snakemake's account of the failed job.
            write_text(Path(folder) / "error.txt", str(error))
            with Path(log).open("a", encoding="utf-8") as stream:
                print(error, file=stream)
        except OSError:
            print(f"routetune: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
