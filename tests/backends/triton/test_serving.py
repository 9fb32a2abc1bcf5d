"""A real Triton serves the exports. ROUTETUNE_TRITON names its folder, with bin/ and backends/.

The server takes onnxruntime and openvino from the first python3 on the PATH.
"""

import json
import os
import runpy
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest

from tests import models
from tests.backends.triton import exports
from tests.backends.triton.exports import BATCHES, ODD, Export

pytestmark = pytest.mark.skipif(
    "ROUTETUNE_TRITON" not in os.environ, reason="ROUTETUNE_TRITON names no server"
)
X = np.random.default_rng(0).normal(size=(8, 32)).astype(np.float32)


@contextmanager
def served(repository):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask(path, body=None):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        try:
            connection.request("POST" if body else "GET", f"/v2/{path}", body and json.dumps(body))
            return json.loads(connection.getresponse().read() or "{}")
        finally:
            connection.close()

    home = Path(os.environ["ROUTETUNE_TRITON"])
    flags = [f"--model-repository={repository}", f"--backend-directory={home / 'backends'}"]
    flags += ["--http-address=127.0.0.1", f"--http-port={port}", "--allow-grpc=0"]
    command = [home / "bin/tritonserver", *flags, "--allow-metrics=0"]
    with subprocess.Popen(command) as server:
        try:
            while True:
                assert server.poll() is None, "the server did not start"
                with suppress(ConnectionError):
                    ask("health/live")
                    break
                time.sleep(0.2)
            yield ask
        finally:
            server.terminate()


def infer(ask, name, **inputs):
    given = [
        {"name": key, "shape": a.shape, "data": a.ravel().tolist()}
        | {"datatype": "BYTES" if a.dtype.kind == "U" else "FP32"}
        for key, a in inputs.items()
    ]
    answer = ask(f"models/{name}/infer", {"inputs": given})
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return {one["name"]: np.reshape(one["data"], one["shape"]) for one in answer["outputs"]}


def test_the_served_outputs_are_the_engines(tmp_path):
    lossy = {"samples": [{"x": X[:4]}], "accuracy": {"algorithm": "cos", "threshold": 0.1}}
    int8, shapes = {"-precision": "int8"}, {"shapes": BATCHES}
    built = {
        "plain": (models.mlp(), {"-spin": "off"}, shapes | {"external": True}),
        "int8": (models.mlp(), int8, shapes | lossy),
        "ov": (models.mlp(), {}, shapes | {"backend": "openvino"}),
        "ov8": (models.mlp(), int8, shapes | lossy | {"backend": "openvino"}),
        "rows": (exports.row_maxima(), {}, shapes),
        "scaled": (exports.scaled(), {}, shapes),
        "ovscaled": (exports.scaled(), {}, shapes | {"backend": "openvino"}),
        "text": (exports.text(), {}, {"samples": [{"x": np.array(["a", "b"])}]}),
    }
    engines = {}
    for name, (model, route, config) in built.items():
        (export := Export(tmp_path, model, route, name=name, **config)).write("python")
        engines[name] = runpy.run_path(str(export.engine / "load.py"))["load"]()
    with served(tmp_path / "repository") as ask:
        for name in ("plain", "int8", "ov", "ov8"):
            engine = engines[name]
            wanted = engine({"x": X})["y"] if "ov" in name else engine.run(None, {"x": X})[0]
            assert np.array_equal(infer(ask, name, x=X)["y"].astype(np.float32), wanted), name
        with pytest.raises(RuntimeError, match="batch-size must be <= 8"):
            infer(ask, "plain", x=np.tile(X, (2, 1)))
        for name in ("scaled", "ovscaled"):
            outputs = infer(ask, name, x=X, by=np.array([2.0]))
            assert np.allclose(outputs["y"], 2 * X + 5) and outputs["less"].tolist() == [-2]
            outputs = infer(ask, name, x=X, by=np.array([2.0]), shift=np.array([0.0]))
            assert np.allclose(outputs["y"], 2 * X)
        assert infer(ask, "text", x=np.array(["é", "b c"]))["y"].tolist() == ["é", "b c"]

        spans = [X[n % 7 : n % 7 + 1 + n % 2] for n in range(200)]
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda rows: infer(ask, "rows", x=rows), spans))
        for rows, answer in zip(spans, answers, strict=True):
            assert np.allclose(answer[ODD], rows.max(axis=1, keepdims=True))
        assert ask("models/rows/stats")["model_stats"][0]["execution_count"] < len(spans)
