"""Reads along with what native code writes straight to file descriptors 1 and 2."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TypeVar

from routetune.errors import MachineError

Result = TypeVar("Result")
_DRAIN_S = 5


def capture_output(call: Callable[[], Result], scratch: Path) -> tuple[Result, str]:
    """The call's result and all its output, which still reaches standard error as it is written.

    A `tee` process does the copying: unlike a thread, it passes on the last words of a crash.
    """
    _flush()
    with NamedTemporaryFile(dir=scratch, prefix="output-") as copy:
        tee = subprocess.Popen(["tee", "--", copy.name], stdin=subprocess.PIPE, stdout=2)
        assert tee.stdin is not None
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in saved:
                os.dup2(tee.stdin.fileno(), descriptor)
            result = call()
        finally:
            _flush()
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)
            tee.stdin.close()
            whole = _drained(tee)
        if not whole:
            raise MachineError(f"The build's output could not be written. Is {scratch} full?")
        return result, Path(copy.name).read_text(errors="replace")


def _drained(tee: "subprocess.Popen[bytes]") -> bool:
    try:
        return tee.wait(_DRAIN_S) == 0
    except subprocess.TimeoutExpired:  # a process that the call started still holds the pipe
        tee.kill()
        tee.wait()
        return True


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL(None).fflush(None)  # C's streams, which C++'s write through
