"""The few lines that load an engine. They follow from the files that the engine comes with."""

import json
import shlex
from pathlib import Path
from typing import NamedTuple

_SESSION = """\
import runpy

session = runpy.run_path({path})["load"]()
# outputs = session.run(None, {{name: array}})"""
_PLAN = """\
import runpy

import tensorrt as trt

engine = runpy.run_path({path})["load"]()
context = engine.create_execution_context()
context.nvtx_verbosity = trt.ProfilingVerbosity.LAYER_NAMES_ONLY  # as it was timed"""
_LAUNCH = """\
import json
from pathlib import Path

(launch,) = json.loads(Path({path}).read_bytes())["launches"]
print(launch["global_size"], launch["local_size"], launch["defines"])"""
_COPY = "Copy the folder as a whole, and do not rebuild the route: it may come out differently."


class Snippet(NamedTuple):
    code: str
    note: str


def snippet(engine: Path) -> Snippet:
    loader = engine.with_name("load.py")
    if engine.suffix == ".json":
        note = "The source that was measured is beside it. A local size of None is the driver's."
        return Snippet(_LAUNCH.format(path=_literal(engine)), note)
    if loader.exists():
        code = _SESSION if engine.suffix == ".onnx" else _PLAN
        return Snippet(code.format(path=_literal(loader)), _COPY)
    return Snippet(shlex.join(["trtexec", f"--loadEngine={engine}"]), "Add your plugin flags.")


def _literal(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)  # which Python reads as the same string
