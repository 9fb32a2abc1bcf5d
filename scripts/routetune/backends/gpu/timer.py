"""Times work on a stream with device events."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pycuda.driver as cuda

from routetune.backends.gpu.device import Device
from routetune.backends.gpu.graph import CaptureError, Graph
from routetune.backends.gpu.memory import DeviceBuffer
from routetune.errors import RouteError
from routetune.measure.records import TimingRecord

# From here on the host's delay of some 10 microseconds is a thousandth, and not worth a launch.
_LEAD_IN_BELOW_MS = 10.0
# Twice the cache, since it does not evict in strict order of age.
_FLUSHED_CACHES = 2


class Timer:
    """`enqueue` puts the work on the stream once, or raises RouteError or PyCUDA's error.

    `restore` puts there what must come before each launch, and is no part of its time.
    """

    def __init__(
        self,
        device: Device,
        stream: Any,
        enqueue: Callable[[], None],
        restore: Callable[[], None] | None = None,
    ) -> None:
        self._device, self._stream, self._enqueue = device, stream, enqueue
        self._restores, self._restore = restore is not None, restore or (lambda: None)
        self._start, self._stop = cuda.Event(), cuda.Event()
        self._flush = DeviceBuffer(stream)
        self._graph: Graph | None = None
        self._capture_next = True
        self._launch_ms = 0.0
        self._other_processes: int | None = None

    def reset(self, capture: bool = True) -> None:
        """Drops the graph. Call it whenever the work's shapes or addresses may change."""
        graph, self._graph, self._capture_next = self._graph, None, capture
        if graph is not None:
            graph.free()

    def time(self, launches: int, cold: bool) -> float | None:
        """Milliseconds for all the launches, or None where the clock was throttled."""
        if self._restores and launches > 1:
            times = [self.time(1, cold) for _ in range(launches)]
            return None if None in times else sum(filter(None, times))
        if self._other_processes is None:
            self._other_processes = self._device.watch.other_processes()
        if self._capture_next:
            self._capture()
        launch = self._graph.launch if self._graph else self._enqueue
        self._restore()
        # On an idle GPU the start event fires at once, and the time until the host has made its
        # launch would count. So the GPU is kept busy meanwhile, by the flush or by a spare launch.
        if cold:
            size = _FLUSHED_CACHES * self._device.l2_bytes
            cuda.memset_d8_async(self._flush.reserve(size), 0, size, self._stream)
        elif self._launch_ms < _LEAD_IN_BELOW_MS:
            launch()
            self._restore()
        self._start.record(self._stream)
        for _ in range(launches):
            launch()
        self._stop.record(self._stream)
        while not self._stop.query():
            pass  # a thread that sleeps wakes late, and the GPU's clock may drop meanwhile
        ms = float(self._stop.time_since(self._start))
        self._launch_ms = ms / launches
        return None if self._device.watch.throttled() else ms

    def notes(self) -> TimingRecord:
        others = max(self._other_processes or 0, self._device.watch.other_processes())
        return {"cuda_graph": self._graph is not None, "other_processes": others}

    def free(self) -> None:
        self.reset()
        self._flush.free()

    def _capture(self) -> None:
        self._capture_next = False
        self._restore()
        self._enqueue()
        self._stream.synchronize()
        try:
            self._graph = Graph(self._stream.handle, self._enqueue)
        except CaptureError as error:
            print(f"Timing plain launches, since no CUDA graph can be captured: {error}")
            # A library's CUDA runtime may still hold the capture's error, and report it once.
            self._restore()
            with suppress(RouteError):
                self._enqueue()
            self._stream.synchronize()
