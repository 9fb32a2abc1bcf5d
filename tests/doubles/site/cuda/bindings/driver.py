"""Each function gives a tuple of a status and its results, which are None after an error."""

import enum

from fake_gpu import gpu, require


class CUresult(enum.IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_LAUNCH_FAILED = 719
    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901


class CUstreamCaptureMode(enum.IntEnum):
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1


class CUstream:
    def __init__(self, handle):
        self._queue = gpu.queue(handle)


class CUgraph:
    def __init__(self, work):
        self._work = work
        gpu.graphs.add(self)


class CUgraphExec:
    __init__ = CUgraph.__init__


def cuStreamBeginCapture(hStream, mode):
    require(isinstance(mode, CUstreamCaptureMode), "the mode is no CUstreamCaptureMode")
    require(hStream._queue.captured is None, "the stream is already capturing")
    hStream._queue.captured, hStream._queue.spoilt = [], False
    return (CUresult.CUDA_SUCCESS,)


def cuStreamEndCapture(hStream):
    queue = hStream._queue
    require(queue.captured is not None, "the stream is not capturing")
    work, queue.captured = queue.captured, None
    if queue.spoilt:
        return CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, None
    return CUresult.CUDA_SUCCESS, CUgraph(work)


def cuGraphInstantiate(hGraph, flags):
    _require_live(hGraph, CUgraph)
    return CUresult.CUDA_SUCCESS, CUgraphExec(hGraph._work)


def cuGraphLaunch(hGraphExec, hStream):
    _require_live(hGraphExec, CUgraphExec)
    if gpu.lost or gpu.fault:
        return (CUresult.CUDA_ERROR_LAUNCH_FAILED,)
    for label, work in hGraphExec._work:
        hStream._queue.put(f"graph {label}", work)
    return (CUresult.CUDA_SUCCESS,)


def cuGraphDestroy(hGraph):
    _require_live(hGraph, CUgraph)
    gpu.graphs.remove(hGraph)
    return (CUresult.CUDA_SUCCESS,)


def cuGraphExecDestroy(hGraphExec):
    _require_live(hGraphExec, CUgraphExec)
    gpu.graphs.remove(hGraphExec)
    return (CUresult.CUDA_SUCCESS,)


def _require_live(graph, kind):
    require(type(graph) is kind and graph in gpu.graphs, f"no live {kind.__name__}")
