"""Serves the engine in engine/ through Triton's Python back end, as its load.py loads it."""

import json
import runpy
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

Arrays = dict[str, Any]


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        config, folder = json.loads(arguments["model_config"]), Path(__file__).with_name("engine")
        self._engine = runpy.run_path(str(folder / "load.py"))["load"]()
        self._outputs = [output["name"] for output in config["output"]]
        self._marks = config.get("parameters", {})
        stored = folder / "defaults.npz"
        self._defaults = dict(np.load(stored)) if stored.exists() else {}

    def execute(self, requests: list[Any]) -> list[Any]:
        """Triton hands over several requests only where the config lets them share a run."""
        given = [self._inputs(request) for request in requests]
        try:
            return [_response(outputs) for outputs in self._together(given)]
        except Exception as error:  # a runtime's error classes share no base
            if len(requests) > 1:  # one client's bad values must not fail the others
                return [self.execute([request])[0] for request in requests]
            return [triton.InferenceResponse(error=triton.TritonError(str(error)))]

    def _inputs(self, request: Any) -> Arrays:
        arrays = {}
        for tensor in request.inputs():
            name, array = tensor.name(), tensor.as_numpy()
            if array.dtype == object:
                array = np.char.decode(array.astype(bytes), "utf-8", "replace")
            arrays[name] = array.reshape(()) if f"scalar:{name}" in self._marks else array
        return self._defaults | arrays

    def _together(self, given: list[Arrays]) -> list[Arrays]:
        if len(given) == 1:
            return [self._run(given[0])]
        outputs = self._run({k: np.concatenate([one[k] for one in given]) for k in given[0]})
        ends = np.cumsum([len(next(iter(one.values()))) for one in given])[:-1]
        pieces = {name: np.split(array, ends) for name, array in outputs.items()}
        return [{name: rows[n] for name, rows in pieces.items()} for n in range(len(given))]

    def _run(self, inputs: Arrays) -> Arrays:
        """An engine is a session that has `run`, or else a function of its inputs."""
        if hasattr(self._engine, "run"):
            return dict(zip(self._outputs, self._engine.run(self._outputs, inputs), strict=True))
        outputs = self._engine(inputs)
        return {name: outputs[name] for name in self._outputs}


def _response(outputs: Arrays) -> Any:
    tensors = []
    for name, array in outputs.items():
        if array.dtype.kind in "OU":
            array = np.char.encode(array.astype(str), "utf-8").astype(object)
        tensors.append(triton.Tensor(name, np.ascontiguousarray(array)))  # a scalar gets one axis
    return triton.InferenceResponse(tensors)
