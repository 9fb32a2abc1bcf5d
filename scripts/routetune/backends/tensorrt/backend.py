"""The tensorrt and tensorrt-rtx back ends."""

import os
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from routetune.backends.base import TIMING_CACHE, Identity, Setup
from routetune.backends.gpu.device import Device, open_device
from routetune.backends.in_process import InProcess, Runner, Target
from routetune.backends.triton import Delivered, Serving
from routetune.errors import ConfigError, MachineError
from routetune.space.precision import Layout

# The least compute capability whose tensor cores have each kind.
_NEEDS = {"bf16": (8, 0), "int8_weights": (8, 0), "int4_weights": (8, 0), "fp8": (8, 9)}
_REFUSED = {
    "fp16": ("MeanVarianceNormalization",),
    "bf16": (
        "MeanVarianceNormalization",
        "ConvTranspose",
        "GlobalLpPool",
        "GRU",
        "HardSwish",
        "LpNormalization",
        "LpPool",
        "Mish",
    ),
}


class TensorRT(InProcess):
    """Its methods import the modules that need TensorRT only after `_device` has passed."""

    package = "tensorrt"
    engine_file = "engine.plan"
    builds_vary = True  # it picks kernels by timing them
    beside_engine = (
        *("load.py", "tuned_on.json", "defaults.npz", TIMING_CACHE, "plugins/[0-9][0-9]-*"),
    )
    computes_in = "float16"  # TF32, which is on by default, has the same 10 bits of mantissa
    target = Target(
        kinds=("fp16", "bf16", "int8", "int8_smooth", "fp8", "int8_weights", "int4_weights"),
        calibrated=("MatMul", "Conv", "ConvTranspose"),
        inputs_only=True,
        refused=_REFUSED,
    )

    def environment(self) -> dict[str, str]:
        """All but the tuner's version, which takes a builder to read and follows TensorRT's."""
        device = self._device()
        from routetune.backends.gpu.graph import AVAILABLE
        from routetune.backends.tensorrt.library import VERSION

        found = {self.package: VERSION, "cuda_graphs": "on" if AVAILABLE else "off"}
        if override := os.environ.get("NVIDIA_TF32_OVERRIDE"):
            found["tf32_override"] = override
        return device.environment() | found

    def identify(self) -> Identity:
        environment = self.environment()
        from routetune.backends.tensorrt.knobs import knob_database
        from routetune.backends.tensorrt.library import new_config

        knobs = knob_database(new_config())
        return Identity(environment | {"tuner": knobs["tuner_version"]}, knobs)

    def kinds_lacking(self) -> list[str]:
        card = tuple(map(int, self._device().compute_capability.split(".")))
        return [kind for kind, least in _NEEDS.items() if card < least]

    def set_up(self, kept: Path) -> Setup:
        setup, notes = super().set_up(kept), []
        tunes = self.settings.mode == "tuning"
        if tunes and self.identify().environment["tuner"] == "none":
            from routetune.backends.tensorrt.library import NAME

            notes.append(
                f"{NAME} has no build routes, so only its builder's settings and the precision can "
                "be tuned. Build routes came with TensorRT 11.1."
            )
        if tunes and Layout.of(self.workload.layout).operators and not self.workload.lossy:
            notes.append(
                "lower precision is not tried, so an FP16 engine, such as `trtexec --fp16` builds "
                "with TensorRT 10, may well be faster than this result. To try it, give real "
                "samples and a limit: --inputs samples/ --metric cos --threshold 0.01."
            )
        return replace(setup, notes=[*setup.notes, *notes])

    def build(self, route: dict[str, str], folder: Path) -> None:
        device = self._device()
        from routetune.backends.tensorrt.build import build_engine

        with device.assigning_blame():
            cache = self.workload.timing_cache
            build_engine(self.case, route, folder, self.scratch, device.environment(), cache)

    def open(self, folder: Path) -> Runner:
        device = self._device()
        from routetune.backends.tensorrt.runner import EngineRunner

        with device.assigning_blame():
            return EngineRunner(device, folder, self.case.outputs)

    def for_triton(self, engine: Delivered) -> list[Serving]:
        from routetune.backends.tensorrt.triton import serving_of_case  # onnx is slow to import

        return [serving_of_case(engine, self.case)]

    def memory_in_use(self) -> int:
        return open_device().memory_in_use()

    def _device(self) -> Device:
        """The driver comes first: without one, some TensorRT packages crash instead of failing."""
        device = open_device()
        try:
            trt = import_module(self.package)
        except (ImportError, OSError) as error:
            raise MachineError(f"TensorRT does not load: {error}") from error
        if not hasattr(trt.ICudaEngine, "device_memory_size_v2"):
            raise MachineError(f"TensorRT {trt.__version__} is too old. Install 10.3 or later.")
        # The two packages have one API, and a process serves one back end. So the modules beside
        # this one import whichever it is by the usual name.
        sys.modules["tensorrt"] = trt
        return device


class TensorRTRtx(TensorRT):
    package = "tensorrt_rtx"
    builds_vary = False  # it times no kernels as it builds

    def for_triton(self, engine: Delivered) -> list[Serving]:
        raise ConfigError(
            "Triton's tensorrt back end does not load the engines of TensorRT-RTX. "
            "Tune the model with --backend tensorrt."
        )
