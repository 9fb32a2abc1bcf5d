"""The tensorrt back end."""

import os
from pathlib import Path

from routetune.backends.base import Identity
from routetune.backends.gpu.device import Device, open_device
from routetune.backends.in_process import InProcess, Runner, Target
from routetune.errors import MachineError


class TensorRT(InProcess):
    """Its methods import the modules that need TensorRT only after `_device` has passed."""

    engine_file = "engine.plan"
    beside_engine = ("load.py", "tuned_on.json", "defaults.npz", "plugins/[0-9][0-9]-*")
    computes_in = "float16"  # TF32, which is on by default, has the same 10 bits of mantissa
    target = Target(
        kinds=("fp16", "bf16", "int8", "int8_smooth"),
        calibrated=("MatMul", "Conv", "ConvTranspose"),
        inputs_only=True,
    )

    def environment(self) -> dict[str, str]:
        """All but the tuner's version, which takes a builder to read and follows TensorRT's."""
        device = _device()
        from routetune.backends.gpu.graph import AVAILABLE
        from routetune.backends.tensorrt.library import VERSION

        found = {"tensorrt": VERSION, "cuda_graphs": "on" if AVAILABLE else "off"}
        if override := os.environ.get("NVIDIA_TF32_OVERRIDE"):
            found["tf32_override"] = override
        return device.environment() | found

    def identify(self) -> Identity:
        environment = self.environment()
        from routetune.backends.tensorrt.knobs import knob_database
        from routetune.backends.tensorrt.library import new_config

        knobs = knob_database(new_config())
        return Identity(environment | {"tuner": knobs["tuner_version"]}, knobs)

    def build(self, route: dict[str, str], folder: Path) -> None:
        device = _device()
        from routetune.backends.tensorrt.build import build_engine

        with device.assigning_blame():
            build_engine(self.case, route, folder, self.scratch, device.environment())

    def open(self, folder: Path) -> Runner:
        device = _device()
        from routetune.backends.tensorrt.runner import EngineRunner

        with device.assigning_blame():
            return EngineRunner(device, folder, self.case.outputs)

    def memory_in_use(self) -> int:
        return open_device().memory_in_use()


def _device() -> Device:
    """The driver comes first: without one, some TensorRT packages crash instead of failing."""
    device = open_device()
    try:
        import tensorrt
    except (ImportError, OSError) as error:
        raise MachineError(f"TensorRT does not load: {error}") from error
    if not hasattr(tensorrt.ICudaEngine, "device_memory_size_v2"):
        raise MachineError(f"TensorRT {tensorrt.__version__} is too old. Install 10.3 or later.")
    return device
