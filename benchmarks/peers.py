"""Other tools, each in an environment of its own, since they pin libraries that routetune uses."""

import os
import subprocess
import sys
import venv
from pathlib import Path

# ModelOpt's own `onnx` extra would bring CUDA builds of ONNX Runtime and CuPy.
_PACKAGES = {
    "modelopt": [
        *("nvidia-modelopt==0.49.0", "torch==2.13.0", "onnx~=1.21.0", "onnxruntime", "cppimport"),
        *("lief", "onnx-graphsurgeon", "onnxconverter-common", "onnxscript", "onnxslim"),
        "polygraphy",
    ],
}
_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def run_with(peer: str, code: str, *arguments: object) -> None:
    """The first call installs the peer, in a folder within this environment."""
    home = Path(sys.prefix) / "peers" / peer
    python, env = home / "bin/python", os.environ | _QUIET | {"PYTHONPATH": ""}
    if not (done := home / "installed").exists():
        venv.create(home, with_pip=True)
        _run([python, "-m", "pip", "install", *_PACKAGES[peer]], env)
        done.touch()
    _run([python, "-c", code, *map(str, arguments)], env)


def _run(command: list, env: dict) -> None:
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
