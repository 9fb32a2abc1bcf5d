"""trtexec's own reason for failing, which it prints after pages of help or of log."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from routetune.errors import ConfigError

# TensorRT 11 has dropped these, and many a command still has one.
_PRECISION_FLAGS = {"--fp16", "--bf16", "--int8", "--fp8", "--int4", "--best"}
_QUOTED_ERRORS = 3  # the first ones name the cause, and the rest follow from it


def reason_in(output: str) -> str:
    """Its errors without their time stamps, or nothing."""
    errors = dict.fromkeys(e.strip().rstrip(".") for e in re.findall(r"\[E\] (.*\S)", output))
    return "; ".join(list(errors)[:_QUOTED_ERRORS])


def check_flags_are_known(output: str) -> None:
    unknown = sorted(set(re.findall(r"Unknown option: (\S+)", output)) - {"--helpBuildRoute"})
    if unknown:
        hint = " From TensorRT 11 on, the ONNX file sets the precision."
        raise ConfigError(
            f"Unknown option: {', '.join(unknown)}. This trtexec does not take that, so remove it "
            f"from the command.{hint if _PRECISION_FLAGS.intersection(unknown) else ''}"
        )


def log_from_here() -> Callable[[], str]:
    """Reads what this worker's log gains from now on. A pipe would not do for trtexec's output,
    since a child that it leaves behind would hold it open."""
    log, start = Path("/proc/self/fd/2"), os.fstat(2).st_size

    def read() -> str:
        with suppress(OSError):
            if log.is_file():
                with log.open("rb") as stream:
                    stream.seek(start)
                    return stream.read().decode(errors="replace")
        return ""

    return read
