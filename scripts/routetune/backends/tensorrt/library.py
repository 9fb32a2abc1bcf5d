"""The process's one TensorRT logger and builder."""

import sys
from functools import cache
from typing import Any

import tensorrt as trt

from routetune.errors import MachineError

VERSION = str(trt.__version__)
IS_RTX = trt.__name__ == "tensorrt_rtx"
NAME = f"TensorRT{'-RTX' * IS_RTX} {VERSION}"
_QUOTED_ERRORS = 3  # the first ones name the cause, and the rest follow from it
_QUOTED_LENGTH = 600


class Log(trt.ILogger):
    """Prints warnings and errors. Keeps the errors, since a failed call gives no reason itself."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self._errors: list[str] = []

    def log(self, severity: Any, message: str) -> None:
        if int(severity) <= int(trt.ILogger.Severity.WARNING):
            print(f"TensorRT {severity.name.lower()}: {message}", file=sys.stderr, flush=True)
        if int(severity) <= int(trt.ILogger.Severity.ERROR):
            self._errors.append(message)

    def forget(self) -> None:
        self._errors.clear()

    def reason(self) -> str:
        """The errors logged since the last call of this method or of `forget`."""
        errors = list(dict.fromkeys(self._errors))[:_QUOTED_ERRORS]
        self.forget()
        text = " | ".join(" ".join(error.split())[:_QUOTED_LENGTH] for error in errors)
        return text or "TensorRT logged no reason"


# TensorRT goes on using the first logger that it is given, so this one lives as long as it does.
LOG = Log()


@cache
def builder() -> Any:
    """Making one loads TensorRT's kernel library, which takes seconds."""
    try:
        return trt.Builder(LOG)
    except (TypeError, RuntimeError) as error:  # pybind11 reports a null builder as TypeError
        raise MachineError(
            f"{NAME} does not start: {LOG.reason()}. Check that it supports this GPU "
            "and that the driver is new enough for its CUDA version."
        ) from error


def new_config() -> Any:
    return builder().create_builder_config()
