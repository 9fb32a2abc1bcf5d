"""Reads a session's log, which ONNX Runtime writes straight to the process's standard error."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile

import onnxruntime as ort

_STDERR, _INFO = 2, 1


@contextmanager
def logged(options: ort.SessionOptions) -> Iterator[list[str]]:
    """Afterwards the list has the lines of information. All others are passed on."""
    options.log_severity_level, lines = _INFO, list[str]()
    with TemporaryFile("w+", errors="replace") as file:
        own = os.dup(_STDERR)
        os.dup2(file.fileno(), _STDERR)
        try:
            yield lines
        finally:
            os.dup2(own, _STDERR)
            os.close(own)
            file.seek(0)
            for line in file:
                if "[I:onnxruntime" in line:
                    lines.append(line)
                else:
                    sys.stderr.write(line)
