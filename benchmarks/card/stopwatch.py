"""Runs and times delivered folders with none of routetune's code, and with the host's clock.

routetune uses PyCUDA and device events. This uses cuda-bindings, and times a queue of launches.
"""

import json
import runpy
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from cuda.bindings import driver as cu

_PASSES, _PASS_S = 7, 0.1


def call(function, *arguments):
    status, *results = function(*arguments)
    if status != cu.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{function.__name__}: {status.name}")
    return results[0] if results else None


class Work:
    """A subclass has `enqueue`, which puts one launch on the stream."""

    def __init__(self):
        self.stream, self.arrays = call(cu.cuStreamCreate, 0), {}

    def place(self, name, array):
        address = call(cu.cuMemAlloc, max(array.nbytes, 1))
        call(cu.cuMemcpyHtoD, address, array.ctypes.data, array.nbytes)
        self.arrays[name] = address, array
        return int(address)

    def result(self, name):
        address, array = self.arrays[name]
        call(cu.cuMemcpyDtoH, array.ctypes.data, address, array.nbytes)
        return array

    def capture(self):
        self.enqueue()
        call(cu.cuStreamSynchronize, self.stream)
        call(cu.cuStreamBeginCapture, self.stream, cu.CUstreamCaptureMode(1))
        self.enqueue()
        self.graph = call(cu.cuGraphInstantiate, call(cu.cuStreamEndCapture, self.stream), 0)
        self.launches = max(10, int(_PASS_S * 1000 / self.ms(100)))

    def ms(self, launches):
        began = time.perf_counter()
        for _ in range(launches):
            call(cu.cuGraphLaunch, self.graph, self.stream)
        call(cu.cuStreamSynchronize, self.stream)
        return (time.perf_counter() - began) * 1000 / launches


class Transpose(Work):
    """The example kernel, at the launch that its folder gives."""

    def __init__(self, folder):
        super().__init__()
        (launch,) = json.loads((folder / "launch.json").read_text())["launches"]
        module = call(cu.cuModuleLoad, bytes(folder / "kernel.cubin"))
        self.function = call(cu.cuModuleGetFunction, module, b"transpose")
        self.source = np.random.default_rng().random(launch["shapes"]["src"], np.float32)
        target = np.zeros(launch["shapes"]["dst"], np.float32)
        addresses = [self.place("dst", target), self.place("src", self.source)]
        sizes = [launch["scalars"][name] for name in ("width", "height")]
        self.values = [*(np.array(a, np.uintp) for a in addresses), *np.int32(sizes)[:, None]]
        self.pointers = np.array([value.ctypes.data for value in self.values], np.uintp)
        grid = np.floor_divide(launch["global_size"], launch["local_size"]).tolist()
        self.geometry = (*grid, 1, *launch["local_size"], 1, 0)

    def enqueue(self):
        pointers = self.pointers.ctypes.data
        call(cu.cuLaunchKernel, self.function, *self.geometry, self.stream, pointers, 0)

    def outputs(self):
        return {"right": np.array_equal(self.result("dst"), self.source.T)}


class Engine(Work):
    def __init__(self, folder, sample):
        super().__init__()
        loader = runpy.run_path(str(folder / "load.py"))
        self.engine = loader["load"]()
        self.context = loader["create_context"](self.engine)
        for name, array in (pair for pair in sample.items() if pair[0] in list(self.engine)):
            self.context.set_input_shape(name, array.shape)
            self.context.set_tensor_address(name, self.place(name, array))
        self.names = [name for name in self.engine if name not in sample]
        for name in self.names:
            dtype = loader["trt"].nptype(self.engine.get_tensor_dtype(name))
            empty = np.zeros(tuple(self.context.get_tensor_shape(name)), dtype)
            self.context.set_tensor_address(name, self.place(name, empty))

    def enqueue(self):
        if not self.context.execute_async_v3(int(self.stream)):
            raise RuntimeError("The engine does not run.")

    def outputs(self):
        return {name: self.result(name) for name in self.names}


def main(result, sample, *folders):
    """Writes an .npz file with each folder's time, and the outputs of the first."""
    call(cu.cuInit, 0)
    call(cu.cuCtxSetCurrent, call(cu.cuDevicePrimaryCtxRetain, call(cu.cuDeviceGet, 0)))
    folders = list(map(Path, folders))
    works = [Engine(f, dict(np.load(sample))) if sample else Transpose(f) for f in folders]
    for work in works:
        work.capture()
    passes = [[work.ms(work.launches) for work in works] for _ in range(_PASSES)]
    times = [statistics.median(column) for column in zip(*passes, strict=True)]
    np.savez(result, times, **works[0].outputs())


if __name__ == "__main__":
    main(*sys.argv[1:])
