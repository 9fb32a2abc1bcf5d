"""Keeps an earlier success from passing for the result of a run that could not even start."""

import errno
import os
from contextlib import suppress

from routetune.errors import ConfigError, RoutetuneError
from routetune.jobs.run import GATHERED, RUNS
from routetune.report.results import GATHERED_NAMES, RESULTS, gathered_files, publish_all
from routetune.study.slots import lock

NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # a cluster's file system may have none


def lock_results() -> int:
    """Snakemake's own lock outlives kill -9, so the profile turns it off in favour of this."""
    RUNS.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(RUNS / "run.lock", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        if not lock(descriptor):
            os.close(descriptor)
            raise ConfigError(f"Another run is using {RESULTS.absolute()}. Wait for it to end.")
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
    return descriptor


def withdraw_summary() -> None:
    """The studies' own files stay, so the next good run only has to gather them again."""
    gathered_files().remove(GATHERED_NAMES)
    GATHERED.unlink(missing_ok=True)


def record_failure(error: str) -> None:
    """Where there is an earlier summary, and no other run is at work on it."""
    with suppress(RoutetuneError, OSError):  # the error that the user needs is the first one
        if not any(map(gathered_files().owns, GATHERED_NAMES)):
            return
        descriptor = lock_results()
        try:
            withdraw_summary()
            publish_all([], [{"name": "config", "error": error}])
        finally:
            os.close(descriptor)
