"""TensorRT through its Python API. `backend` imports without TensorRT, PyCUDA or a driver."""

from importlib.util import find_spec

from routetune.backends.plugin import BackendPlugin
from routetune.files import Json

_LOADING = """\
import runpy

loader = runpy.run_path($loader)
engine = loader["load"]()
context = loader["create_context"](engine)  # as it was timed"""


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

        return advice(cls.libraries[0].replace("_", "-"))


class RtxPlugin(Plugin):
    """TensorRT-RTX, for desktop cards."""

    implementation = "routetune.backends.tensorrt.backend:TensorRTRtx"
    libraries = ("tensorrt_rtx", "pycuda")
    remedy = "Run `python -m routetune.backends.install tensorrt-rtx`."

    @classmethod
    def offer(cls, config: Json, gpus: int | None) -> tuple[int, str] | None:
        if gpus and all(map(find_spec, cls.libraries)) and not find_spec("tensorrt"):
            return 1, "since an NVIDIA GPU is visible and no other TensorRT is installed"
        return None
