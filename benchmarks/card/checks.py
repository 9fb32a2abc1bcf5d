"""Each check yields rows of the table, or raises. Only its children use the GPU, one at a time."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import yaml
from scipy.spatial import distance

from routetune import axes
from routetune.config import Settings
from routetune.model import tensors
from routetune.model.prepare import prepare_case
from tests.backends.tensorrt.studies import installed

ROOT = Path(__file__).parents[2]
BUILDS = 5
_DEADLINE = time.monotonic() + 590
_SEARCH_S = {"cuda": 30, "model": 120}  # which leaves time for all else
_TIMERS_AGREE = 1.25  # as a ratio
_GROSS_LOSS = 0.1  # a cosine loss that no engine within a sensible limit has
_PATHS = (
    "model",
    "inputs",
    "references",
    "plugins",
    "route_file",
    "knob_file",
    "evaluate",
    "source",
)
_DEVICE = """
from routetune.backends.gpu.device import open_device
print("{device}, compute capability {compute_capability}, CUDA {cuda_driver}".format(
    **open_device().environment()
))"""


def card(folder):
    yield "The card", _python(folder, "-c", _DEVICE).splitlines()[-1]


def gpu_tests(folder):
    printed = _python(folder, "-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests/gpu")
    if "passed" not in (counts := printed.strip().splitlines()[-1]):
        raise RuntimeError(f"No test has run: {counts}")
    yield "`tests/gpu`", counts


def cuda(folder):
    config = _read(ROOT / "config/examples/cuda-transpose.yaml", ROOT)
    study, engine = _tuned(folder, config, f"--seconds={_SEARCH_S['cuda']}")
    yield "The CUDA example", f"{_gain(study)}: `{study['changes']}`"
    (ms,), outputs = stopwatch(folder, "", engine)
    if not outputs["right"]:
        raise RuntimeError("The delivered kernel does not transpose a fresh array.")
    yield "Its winner, by the host's clock", _beside(study["best_ms"], ms)


def model(path, folder):
    config = _read(path, Path.cwd()) | {"backend": installed()}
    study, engine = _tuned(folder, config, f"--seconds={_SEARCH_S['model']}")
    version = json.loads((engine / "tuned_on.json").read_text())["tensorrt"]
    yield "TensorRT", f"{config['backend']} {version}"
    loss = "{metric} loss {loss:.2g}".format(**study["accuracy"])
    yield f"The model, {study['name']}", f"{_gain(study)}; {loss}: `{study['changes']}`"

    plain = {key: value for key, value in config.items() if key != "routes"} | {"mode": "baseline"}
    defaults = [_tuned(folder / f"default{number}", plain)[1] for number in range(BUILDS)]
    case, _ = prepare_case(Settings.of(axes.studies(config)[0]), folder)
    np.savez(folder / "sample.npz", **(sample := tensors.load(Path(case.timed))))
    (best, *times), outputs = stopwatch(folder, folder / "sample.npz", engine, *defaults)
    plans = {(default / "engine.plan").read_bytes() for default in defaults}
    spread = f"{max(times) / min(times) - 1:.1%} from fastest to slowest"
    yield f"{BUILDS} builds of the default route", f"{spread}; {len(plans)} distinct plans"
    yield "The winner's outputs, against the CPU's", _cosine_loss(case.model, sample, outputs)
    yield "The winner, by the host's clock", _beside(study["best_ms"], best)
    yield "The default route, likewise", _beside(study["baseline_ms"], np.median(times))


def stopwatch(folder, sample, *engines):
    result = folder / "stopwatch.npz"
    _python(folder, str(Path(__file__).with_name("stopwatch.py")), result, sample, *engines)
    outputs = dict(np.load(result))
    return outputs.pop("arr_0"), outputs


def _read(path, home):
    """The config with its paths made absolute, since a study runs in a folder of its own."""

    def moved(key, value):
        if isinstance(value, dict):
            return {name: moved(name, item) for name, item in value.items()}
        if isinstance(value, list):
            return [moved(key, item) for item in value]
        is_path = key in _PATHS and isinstance(value, str) and "://" not in value
        return str(home / Path(value).expanduser()) if is_path else value

    return moved("", yaml.safe_load(path.read_text()))


def _python(folder, *arguments):
    """Its output, which is also kept in the folder."""
    command, left = [sys.executable, *arguments], _DEADLINE - time.monotonic()
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=left)
    except subprocess.TimeoutExpired as error:
        raise RuntimeError("The ten minutes have run out.") from error
    with (folder / "log.txt").open("a") as log:
        log.write(done.stdout + done.stderr)
    if done.returncode:
        raise RuntimeError(f"\n{done.stdout}{done.stderr}".rstrip().rpartition("\n")[2])
    return done.stdout


def _tuned(folder, config, *options):
    """The study's summary, and its engine's folder."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    _python(folder, "-m", "routetune", "tune", "config.json", *options)
    study, *others = json.loads((folder / "results/summary.json").read_text())["studies"]
    if others:
        raise RuntimeError("The config must describe one model, at one set of shapes.")
    return study, (folder / study["engine"]).parent


def _gain(study):
    low, high = study["speedup_interval"]
    return (
        f"{study['baseline_ms']:.4g} ms to {study['best_ms']:.4g} ms, {study['speedup']:.2f}x "
        f"({low:.2f} to {high:.2f}), in {study['builds']} builds"
    )


def _beside(ours, theirs):
    text = f"{theirs:.4g} ms, or {theirs / ours:.3f} of routetune's figure"
    if not 1 / _TIMERS_AGREE < theirs / ours < _TIMERS_AGREE:
        raise RuntimeError(f"The host's clock gives {text}.")
    return text


def _cosine_loss(path, sample, outputs):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    pairs = zip(outputs.values(), session.run(list(outputs), sample), strict=True)
    worst = np.max([distance.cosine(*(np.ravel(a).astype(float) for a in pair)) for pair in pairs])
    if not worst < _GROSS_LOSS:
        raise RuntimeError(f"The winner has a cosine loss of {worst:.2g} against the CPU.")
    return f"cosine loss {worst:.2g} on the timed sample"
