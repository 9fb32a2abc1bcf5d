"""`python -m benchmarks.card [CONFIG]` runs the GPU's tests and two studies, with no network.

CONFIG describes a model and its samples. The default is the example, whose model `make run` or
`hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx` has to have put in Hugging Face's cache.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.card import checks
from benchmarks.runs import table


def rows(config, failures):
    began, home = time.perf_counter(), Path(mkdtemp(prefix="routetune-proof-"))
    model = partial(checks.model, config)
    listed = {"card": checks.card, "tests": checks.gpu_tests, "cuda": checks.cuda, "model": model}
    for name, check in listed.items():
        (folder := home / name).mkdir()
        try:
            yield from check(folder)
        except Exception as error:  # the other checks still have something to show
            failures.append(f"The {name} check has failed. See {folder}.")
            yield f"The {name} check", f"**Failed:** {error}"
            if name == "card":
                failures.append(
                    "This needs an NVIDIA GPU. `routetune doctor` says what is missing."
                )
                return
    yield "In all", f"{time.perf_counter() - began:.0f} s"
    print(f"\nThe studies and the logs are in {home}.")


def main(config=checks.ROOT / "config/config.yaml"):
    os.environ["HF_HUB_OFFLINE"] = "1"
    if paths := os.environ.get("PYTHONPATH"):
        os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    table(["What", "Result"], rows(Path(config), failures := []))
    sys.exit("\n".join(failures) or None)


main(*sys.argv[1:])
