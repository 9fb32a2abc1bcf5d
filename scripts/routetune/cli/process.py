"""A child process that is stopped as Ctrl-C would stop it, and does not outlive the command."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from routetune.processes import end_with_parent

_TICK = 1.0  # seconds. Looking at a run more often would disturb a timing on the CPU.
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Child(subprocess.Popen[bytes]):
    stopped = False

    def interrupt(self, *_: object) -> None:
        """As Ctrl-C would, which makes the workflow publish what it has."""
        self.stopped = True
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGINT)

    def lines(self) -> Iterator[str | None]:
        """Those of its standard error until it ends, with None between them at every tick."""
        pipes, rest, due = [self.stderr.fileno()] if self.stderr else [], b"", 0.0
        while True:
            if time.monotonic() >= due:
                yield None
                due = time.monotonic() + _TICK
            wait = max(0, due - time.monotonic())
            if pipes and select.select(pipes, [], [], wait)[0]:
                more = os.read(pipes[0], 1 << 16)
                *whole, rest = (rest + more).split(b"\n")
                yield from (line.decode(errors="replace") for line in whole)
                pipes = pipes if more else []
                continue
            # The end of the pipe would not do, since a job may outlive Snakemake and hold it.
            with suppress(subprocess.TimeoutExpired):
                self.wait(0 if pipes else wait)
                return


@contextmanager
def started(arguments: Sequence[str], captured: bool) -> Iterator[Child]:
    """Snakemake, in a session of its own, so that it gets each signal once, whoever was sent it."""

    def set_up() -> None:
        end_with_parent()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it

    child = Child(
        [sys.executable, "-P", "-m", "snakemake", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL if captured else None,
        stderr=subprocess.PIPE if captured else None,
        start_new_session=True,
        preexec_fn=set_up,
    )
    heeded = (stop for stop in _STOPS if signal.getsignal(stop) != signal.SIG_IGN)  # as in nohup
    in_main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    handlers = {stop: signal.signal(stop, child.interrupt) for stop in heeded if in_main}
    try:
        with child:
            try:
                yield child
            except BaseException:
                child.interrupt()
                child.communicate()
                raise
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
