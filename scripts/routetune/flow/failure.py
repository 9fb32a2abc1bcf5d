"""Keeps an earlier success from passing for the result of a run that could not even start."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from routetune.errors import ConfigError, RoutetuneError
from routetune.study.folders import Results
from routetune.study.results import GATHERED_NAMES, gathered_files, publish_all, withdraw_summary


@contextmanager
def locks_if_any() -> Iterator[None]:
    """A cluster's file system may have none."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise


def lock_results(results: Results) -> ExitStack:
    """Snakemake's own lock outlives kill -9, so the profile turns it off in favour of this."""
    path, held = (results.runs / "run.lock").absolute(), ExitStack()
    try:
        with locks_if_any():
            held.enter_context(
                FileLock(path, timeout=0, thread_local=False, fallback_to_soft=False)
            )
    except Timeout:
        raise ConfigError(f"Another run is using {path.parents[1]}. Wait for it to end.") from None
    return held


def record_failure(results: Results, error: str) -> None:
    """Where there is an earlier summary, and no other run is at work on it."""
    with suppress(RoutetuneError, OSError):  # the error that the user needs is the first one
        if any(map(gathered_files(results).owns, GATHERED_NAMES)):
            with lock_results(results):
                withdraw_summary(results)
                publish_all(results, [], [{"name": "config", "error": error}])
