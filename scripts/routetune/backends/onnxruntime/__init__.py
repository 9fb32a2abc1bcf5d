"""ONNX Runtime on the CPU."""

from routetune.backends.plugin import BackendPlugin
from routetune.files import Json

_LOADING = """\
import runpy

session = runpy.run_path($loader)["load"]()
# outputs = session.run(None, {name: array})"""


class Plugin(BackendPlugin):
    implementation = "routetune.backends.onnxruntime.backend:OnnxRuntime"
    libraries = ("onnxruntime",)
    remedy = "Run pip install . in a clone of routetune."
    lists_all_knobs = True
    snippet = _LOADING

    @classmethod
    def offer(cls, config: Json, gpus: int | None) -> tuple[int, str] | None:
        return (0, "on the CPU, since no NVIDIA GPU is visible") if gpus == 0 else None
