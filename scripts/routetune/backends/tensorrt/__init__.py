"""TensorRT through its Python API. `backend` imports without TensorRT, PyCUDA or a driver."""

from routetune.backends.plugin import BackendPlugin
from routetune.files import Json

_LOADING = """\
import runpy

import tensorrt as trt

engine = runpy.run_path($loader)["load"]()
context = engine.create_execution_context()
context.nvtx_verbosity = trt.ProfilingVerbosity.LAYER_NAMES_ONLY  # as it was timed"""


class Plugin(BackendPlugin):
    implementation = "routetune.backends.tensorrt.backend:TensorRT"
    needs_gpu = lists_all_knobs = True
    snippet = _LOADING
    libraries = ("tensorrt", "pycuda")
    memory_mb = 12_000  # the builder loads some gigabytes of kernels before it reads the model
    remedy = (
        "Run `python -m routetune.backends.install`, which chooses a TensorRT for this machine, "
        "or set backend: onnxruntime to tune on the CPU."
    )

    @classmethod
    def offer(cls, config: Json, gpus: int | None) -> tuple[int, str] | None:
        return (0, "since an NVIDIA GPU is visible") if gpus else None

    @classmethod
    def advice(cls) -> str:
        from routetune.backends.install.plan import advice

        return advice("tensorrt")
