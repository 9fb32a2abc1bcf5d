import numpy as np
from fake_gpu import DriverFault, Strict, gpu, require

from tensorrt._common import ProfilingVerbosity, fail


class IOutputAllocator:
    def __init__(self):
        self._constructed = True


class IExecutionContext(Strict):
    nvtx_verbosity = ProfilingVerbosity.DETAILED

    def __init__(self, engine):
        self._engine, self._model, self._header = engine, engine._model, engine._header
        self._shapes = {name: port.dims for name, port in self._model.inputs.items()}
        self._addresses, self._allocators = {}, {}
        self._results = {}  # so that timing runs the model once

    def set_input_shape(self, name, shape):
        require(type(shape) in (tuple, list), "the shape is no tuple or list")
        dims = self._model.inputs[name].dims
        if not _within(shape, self._header["shapes"].get(name, [dims] * 3)):
            return fail(f"The shape of {name} is outside its profile.", False)
        self._shapes[name] = tuple(shape)
        return True

    def set_tensor_address(self, name, memory):
        require(type(memory) is int and name in self._model.ports, "no address or no tensor")
        self._addresses[name] = memory
        return True

    def set_output_allocator(self, name, output_allocator):
        require(getattr(output_allocator, "_constructed", False), "__init__ was not called")
        require(name in self._model.outputs, f"{name} is no output")
        self._allocators[name] = output_allocator
        return True

    def get_tensor_shape(self, name):
        if name in self._shapes:
            return self._shapes[name]
        if self._model.data_dependent or self._unspecified():
            return self._model.outputs[name].dims
        return self._dry_run()[name].shape

    def infer_shapes(self):
        if unspecified := self._unspecified():
            return unspecified
        for name, bounds in self._header["values"].items():
            port, shape = self._model.inputs[name], self._shapes[name]
            if not _within(port.decode(self._host_bytes(name), shape).ravel(), bounds):
                raise RuntimeError(fail(f"The values of {name} are outside its profile.", "error"))
        try:
            outputs = self._dry_run()
        except Exception as error:
            raise RuntimeError(fail(f"Shape calculation failed: {error}", "error")) from None
        for name, port in self._model.outputs.items():
            if port.on_host and name in self._addresses:
                content = port.encode(outputs[name])
                gpu.on_host(self._addresses[name], content.size)[:] = content
        return []

    def execute_async_v3(self, stream_handle):
        queue = gpu.queue(stream_handle)
        for name in self._model.ports:
            if not self._addresses.get(name) and name not in self._allocators:
                return fail(f"No address is set for {name}.", False)
        if self._unspecified():
            return fail("Not all shapes are specified.", False)
        try:
            gpu.check()
            if self._model.data_dependent:
                queue.drain()
                if not self._allocate(stream_handle):
                    return False
        except DriverFault as fault:
            return fail(f"Cuda Runtime ({fault})", False)
        queue.put("launch", self._kernel())
        return True

    def _allocate(self, stream_handle):
        outputs = self._run(self._shapes, self._read(self._shapes, self._addresses))
        for name, port in self._model.outputs.items():
            if -1 not in port.dims:
                continue
            require(name in self._allocators, f"the size of {name} is not known beforehand")
            allocator, shape = self._allocators[name], outputs[name].shape
            self._addresses[name] = allocator.reallocate_output_async(
                name, self._addresses.get(name, 0), port.size(shape), 256, stream_handle
            )
            if not self._addresses[name]:
                return fail(f"The allocator of {name} gave null.", False)
            allocator.notify_shape(name, shape)
        return True

    def _kernel(self):
        """Keeps the shapes and addresses of this moment, as a captured launch does."""
        shapes, addresses = dict(self._shapes), dict(self._addresses)

        def kernel():
            if gpu.faulty_kernels:
                raise DriverFault("an illegal memory access was encountered")
            for name, array in self._run(shapes, self._read(shapes, addresses)).items():
                if not (port := self._model.outputs[name]).on_host:
                    content = port.encode(array)
                    gpu.at(addresses[name], content.size)[:] = content
            gpu.clock_ms += 0.8 if self._header["route"]["-tile"] == "2" else 1.0

        return kernel

    def _unspecified(self):
        return [
            name
            for name, port in self._model.inputs.items()
            if -1 in self._shapes[name] or (port.on_host and name not in self._addresses)
        ]

    def _host_bytes(self, name):
        size = self._model.inputs[name].size(self._shapes[name])
        return gpu.on_host(self._addresses[name], size).tobytes()

    def _read(self, shapes, addresses):
        inputs = self._model.inputs.items()
        return [gpu.at(addresses[name], port.size(shapes[name])).tobytes() for name, port in inputs]

    def _dry_run(self):
        """Finds the outputs' shapes with zeros for all that is on the device."""
        contents = [
            self._host_bytes(name) if port.on_host else bytes(port.size(self._shapes[name]))
            for name, port in self._model.inputs.items()
        ]
        return self._run(self._shapes, contents)

    def _run(self, shapes, contents):
        key = (*shapes.values(), *contents)
        if key not in self._results:
            ports = zip(self._model.inputs.items(), contents, strict=True)
            feeds = {name: port.decode(content, shapes[name]) for (name, port), content in ports}
            self._results[key] = {n: np.asarray(a) for n, a in self._model.run(feeds).items()}
        return self._results[key]


def _within(values, bounds):
    low, _, high = bounds
    return len(values) == len(low) and all(
        least <= value <= most for least, value, most in zip(low, values, high, strict=True)
    )
