import json
import weakref

from fake_gpu import Strict, gpu, require

from tensorrt._common import (
    VERSION,
    LayerInformationFormat,
    TensorIOMode,
    TensorLocation,
    fail,
    register,
)
from tensorrt._execution import IExecutionContext


def _hold(owner, size):
    """Device memory that is freed along with the last reference to its owner."""
    if not gpu.fits(size):
        return fail(f"OutOfMemory (Requested size was {size} bytes.)")
    gpu.held[id(owner)] = size
    weakref.finalize(owner, gpu.held.pop, id(owner))
    return owner


class Runtime(Strict):
    def __init__(self, logger):
        register(logger)

    def deserialize_cuda_engine(self, serialized_engine):
        line, _, content = bytes(serialized_engine).partition(b"\n")
        header = json.loads(line) if content else {}
        if header.get("size") != len(content):
            return fail("Serialization (the plan is cut off)")
        if header["made_for"] != [VERSION, gpu.name]:
            return fail("Serialization (the plan is for another version or device)")
        return _hold(ICudaEngine(header, content), len(content))


class ICudaEngine(Strict):
    def __init__(self, header, content):
        import onnx

        from tensorrt._model import Model

        self._header, self._model = header, Model(onnx.load_from_string(content))

    @property
    def num_io_tensors(self):
        return len(self._model.ports)

    @property
    def num_aux_streams(self):
        return 0

    @property
    def device_memory_size_v2(self):
        return 1 << 20

    def get_tensor_name(self, index):
        return list(self._model.ports)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name in self._model.inputs else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return self._model.ports[name].dtype

    def get_tensor_location(self, name):
        return TensorLocation.HOST if self._model.ports[name].on_host else TensorLocation.DEVICE

    def is_shape_inference_io(self, name):
        return self._model.ports[name].on_host

    def get_aliased_input_tensor(self, name):
        require(name in self._model.outputs, f"{name} is no output")

    def create_execution_context(self):
        return _hold(IExecutionContext(self), self.device_memory_size_v2)

    def create_engine_inspector(self):
        return EngineInspector(self)


class EngineInspector(Strict):
    execution_context = None

    def __init__(self, engine):
        self._header, self._model = engine._header, engine._model

    def get_engine_information(self, format):
        require(format is LayerInformationFormat.JSON, "not the JSON format")
        names = [f"{name}_{number}" for number, name in enumerate(self._model.operators)]
        layers = [self._layer(name) for name in names] if self._header["detailed"] else names
        return json.dumps({"Layers": layers, "Bindings": list(self._model.ports)})

    def _layer(self, name):
        if "Conv" not in self._model.operators:
            return {"Name": name, "LayerType": "kgen", "TacticName": f"__myl_{name}"}
        route = self._header["route"]
        known = self.execution_context or not self._header["shapes"]
        return {
            "Name": name + (" fused" if route["-fuse"] == "on" else ""),
            "LayerType": "CaskConvolution",
            "Inputs": [{"Format/Datatype": "Float" if known else "N/A due to dynamic shapes"}],
            "TacticName": f"sm90_conv_tile{route['-tile']}",
            "TacticValue": f"0x{route['-tile']:0>16}",
        }
