"""Other tools, each in an environment of its own, since they pin libraries that routetune uses."""

import os
import subprocess
import sys
import venv
from importlib.metadata import version
from pathlib import Path

# A peer's engine is timed on the very runtime that routetune has.
_ONNXRUNTIME, _OPENVINO = (f"{name}=={version(name)}" for name in ("onnxruntime", "openvino"))
# ModelOpt's own `onnx` extra would bring CUDA builds of ONNX Runtime and CuPy.
_PACKAGES = {
    "modelopt": [
        *("nvidia-modelopt==0.49.0", "torch==2.13.0", "onnx~=1.21.0", "onnxruntime", "cppimport"),
        *("lief", "onnx-graphsurgeon", "onnxconverter-common", "onnxscript", "onnxslim"),
        "polygraphy",
    ],
    "olive": [
        *("olive-ai==0.13.0", "torch==2.13.0", _ONNXRUNTIME),
        *("requests", "opentelemetry-sdk==1.39.1", "sympy"),
    ],
    "nncf": ["nncf==3.5.0", _OPENVINO],
    "tutorial": ["torch==2.13.0", "onnxscript", "scikit-learn"],
}
_HERE = Path(__file__).parent
_QUIET = dict.fromkeys(
    [
        *("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "OLIVE_DISABLE_TELEMETRY"),
        *("OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI"),
    ],
    "1",
)


def run_with(peer: str, code: str, *arguments: object) -> None:
    """The first call installs the peer, in a folder within this environment."""
    home = Path(sys.prefix) / "peers" / peer
    python, env = home / "bin/python", os.environ | _QUIET | {"PYTHONPATH": str(_HERE)}
    if not (done := home / "installed").exists():
        venv.create(home, with_pip=True)
        _run([python, "-m", "pip", "install", *_PACKAGES[peer]], env)
        done.touch()
    _run([python, "-c", code, *map(str, arguments)], env)


def run_recipe(peer: str, *arguments: object) -> None:
    run_with(peer, f"import recipes.with_{peer}", *arguments)


def _run(command: list, env: dict) -> None:
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
