"""CUDA graphs, through NVIDIA's cuda-bindings since PyCUDA has none."""

from collections.abc import Callable
from typing import Any

import pycuda.driver as cuda

from routetune.errors import RouteError

try:
    from cuda.bindings import driver
except ImportError:
    driver = None

AVAILABLE = driver is not None


class CaptureError(Exception):
    """The work cannot be made a graph. The stream is fit for plain launches."""


class Graph:
    """What `enqueue` puts on a stream, recorded with its addresses and sizes but not run.

    `enqueue` raises RouteError or PyCUDA's error where it fails. It must have run before, so that
    no lazy initialization falls into the capture.
    """

    def __init__(self, stream_handle: int, enqueue: Callable[[], None]) -> None:
        if not AVAILABLE:
            raise CaptureError("the cuda-bindings package is not installed")
        self._stream = driver.CUstream(stream_handle)
        try:
            self._executable = self._capture(enqueue)
        # cuda-bindings raises RuntimeError where the driver lacks a function.
        except (RouteError, cuda.Error, RuntimeError) as error:
            raise CaptureError(str(error)) from error

    def launch(self) -> None:
        _check("cuGraphLaunch", driver.cuGraphLaunch(self._executable, self._stream))

    def free(self) -> None:
        driver.cuGraphExecDestroy(self._executable)

    def _capture(self, enqueue: Callable[[], None]) -> Any:
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _check("cuStreamBeginCapture", driver.cuStreamBeginCapture(self._stream, mode))
        ended = None
        try:
            try:
                enqueue()
            finally:
                # Even a spoilt capture must be ended, or the stream refuses all further work.
                ended = driver.cuStreamEndCapture(self._stream)
            _check("cuStreamEndCapture", ended)
            instantiated = driver.cuGraphInstantiate(ended[1], 0)
            _check("cuGraphInstantiate", instantiated)
            return instantiated[1]
        finally:
            if ended and ended[0] == driver.CUresult.CUDA_SUCCESS:
                driver.cuGraphDestroy(ended[1])


def _check(call: str, returned: Any) -> None:
    """cuda-bindings gives a tuple of the status and the results."""
    if returned[0] != driver.CUresult.CUDA_SUCCESS:
        raise RouteError(f"{call} failed: {returned[0].name}")
