"""ONNX Runtime on the CPU."""

from pathlib import Path

from routetune.backends.plugin import COPY_NOTE, BackendPlugin, Snippet, literal
from routetune.files import Json

_LOADING = """\
import runpy

session = runpy.run_path({loader})["load"]()
# outputs = session.run(None, {{name: array}})"""


class Plugin(BackendPlugin):
    implementation = "routetune.backends.onnxruntime.backend:OnnxRuntime"
    libraries = ("onnxruntime",)
    remedy = "Run pip install . in a clone of routetune."
    lists_all_knobs = True

    @classmethod
    def offer(cls, config: Json, gpus: int | None) -> tuple[int, str] | None:
        return (0, "on the CPU, since no NVIDIA GPU is visible") if gpus == 0 else None

    @classmethod
    def loading(cls, engine: Path) -> Snippet:
        code = _LOADING.format(loader=literal(engine.with_name("load.py")))
        return Snippet(code=code, note=COPY_NOTE)
