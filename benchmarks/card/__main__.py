"""`python -m benchmarks.card [CONFIG]` runs the GPU's tests and two studies, with no network.

CONFIG describes a model and its samples. The default is the example, whose model `make run` or
`hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx` has to have put in Hugging Face's cache.
"""

import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import yaml
from scipy.spatial import distance

from benchmarks.runs import table
from routetune.backends import backend_class
from routetune.backends.gpu.device import open_device
from routetune.config import Settings
from routetune.errors import MachineError
from routetune.model import tensors
from tests.backends.tensorrt.studies import installed

ROOT = Path(__file__).parents[2]
_BUILDS = 5
_SEARCH_S = {"cuda": 40, "model": 150}  # so that the whole stays under ten minutes


def python(folder, *arguments):
    """Its output, which is also kept in the folder."""
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    with (folder / "log.txt").open("a") as log:
        log.write(done.stdout + done.stderr)
    if done.returncode:
        raise RuntimeError(f"{(done.stdout + done.stderr).strip().splitlines()[-1]}")
    return done.stdout


def tuned(folder, config, seconds):
    (folder / "config.json").write_text(json.dumps(config))
    python(folder, "-m", "routetune", "tune", "config.json", f"--seconds={seconds}")
    (study,) = json.loads((folder / "results/summary.json").read_text())["studies"]
    low, high = study["speedup_interval"]
    return study, (
        f"{study['baseline_ms']:.4g} ms to {study['best_ms']:.4g} ms, {study['speedup']:.2f}x "
        f"({low:.2f} to {high:.2f}), in {study['builds']} builds"
    )


def stopwatch(folder, sample, *engines):
    result = folder / "stopwatch.npz"
    python(folder, str(Path(__file__).with_name("stopwatch.py")), result, sample, *engines)
    outputs = dict(np.load(result))
    return outputs.pop("arr_0"), outputs


def beside(ours, theirs):
    return f"{theirs:.4g} ms, or {theirs / ours:.3f} of routetune's figure"


def gpu_tests(folder):
    printed = python(folder, "-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests/gpu")
    yield "`tests/gpu`", printed.strip().splitlines()[-1]


def cuda_example(folder):
    config = yaml.safe_load((ROOT / "config/examples/cuda-transpose.yaml").read_text())
    config["kernel"]["source"] = str(ROOT / config["kernel"]["source"])
    study, text = tuned(folder, config, _SEARCH_S["cuda"])
    yield "The CUDA example", f"{text}: `{study['changes']}`"
    (ms,), outputs = stopwatch(folder, "", (folder / study["engine"]).parent)
    if not outputs["right"]:
        raise RuntimeError("The delivered kernel does not transpose a fresh array.")
    yield (
        "Its winner, by the host's clock",
        f"{beside(study['best_ms'], ms)}; a fresh array is right",
    )


def model(path, folder):
    config = yaml.safe_load(path.read_text()) | {"backend": installed()}
    for key in {"model", "inputs"} & config.keys():  # the study runs in a folder of its own
        if isinstance(config[key], str) and "://" not in config[key]:
            config[key] = str(Path(config[key]).absolute())
    settings = Settings.of(config)
    kind = backend_class(settings.backend)
    backend = kind(settings, folder, kind(settings, folder).prepare())
    yield "TensorRT", f"{settings.backend} {backend.environment()[backend.package]}"
    study, text = tuned(folder, config, _SEARCH_S["model"])
    accuracy = study["accuracy"]
    yield f"The model, {study['name']}", f"{text}; {accuracy['metric']} loss {accuracy['loss']:.2g}"

    defaults = [folder / f"default{number}" for number in range(_BUILDS)]
    for default in defaults:
        default.mkdir()
        backend.build({}, default)
    sample = tensors.load(Path((backend.case.held_out or [backend.case.timed])[-1]))
    np.savez(folder / "sample.npz", **sample)
    engines = (folder / study["engine"]).parent, *defaults
    (best, *times), outputs = stopwatch(folder, folder / "sample.npz", *engines)
    yield "Its winner, by the host's clock", beside(study["best_ms"], best)
    yield "Its default route, likewise", beside(study["baseline_ms"], np.median(times))
    plans = {(default / "engine.plan").read_bytes() for default in defaults}
    spread = f"{max(times) / min(times) - 1:.1%} from fastest to slowest"
    yield f"{_BUILDS} builds of the default route", f"{spread}; {len(plans)} distinct plans"
    yield (
        "The winner's outputs, against the CPU's",
        cosine_loss(backend.case.model, sample, outputs),
    )


def cosine_loss(path, sample, outputs):
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    pairs = zip(outputs.values(), session.run(list(outputs), sample), strict=True)
    worst = max(distance.cosine(*(np.ravel(a).astype(float) for a in pair)) for pair in pairs)
    return f"cosine loss {worst:.2g} on one sample"


def rows(config, failures):
    began, home = time.perf_counter(), Path(mkdtemp(prefix="routetune-proof-"))
    yield (
        "The card",
        "{device}, compute capability {compute_capability}, CUDA {cuda_driver}".format(
            **open_device().environment()
        ),
    )
    checks = {"tests": gpu_tests, "cuda": cuda_example, "model": partial(model, config)}
    for name, check in checks.items():
        (folder := home / name).mkdir()
        try:
            yield from check(folder)
        except Exception as error:  # the other checks still have something to show
            failures.append(f"The {name} check has failed. See {folder}.")
            yield f"The {name} check", f"**Failed:** {error}"
    yield "In all", f"{time.perf_counter() - began:.0f} s"
    print(f"\nThe studies and the logs are in {home}.")


def main(config=ROOT / "config/config.yaml"):
    os.environ["HF_HUB_OFFLINE"] = "1"
    if paths := os.environ.get("PYTHONPATH"):
        os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    try:
        open_device()
    except MachineError as error:
        sys.exit(
            f"{error}\nThis proof needs an NVIDIA GPU. `routetune doctor` says what is missing."
        )
    table(["What", "Result"], rows(Path(config), failures := []))
    sys.exit("\n".join(failures) or None)


main(*sys.argv[1:])
