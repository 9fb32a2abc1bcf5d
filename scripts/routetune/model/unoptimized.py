"""Runs a case's model as it is written, and says what is wrong with a sample that it refuses."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from routetune.errors import ConfigError, RouteError
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.tensors import Array, Infer, Tensors

_IN_A_NODE = "returned while running"
_BAD_INDEX = re.compile(r"out of (data )?(bounds|range)|invalid ind(ex|ice)", re.IGNORECASE)
_NO_MEMORY = re.compile(r"Failed to allocate memory|bad_alloc")


class Unoptimized:
    """ONNX Runtime on the CPU. `native` says that it is the study's back end too."""

    def __init__(self, case: Case, threads: int, native: bool) -> None:
        self._case, self._threads, self._native = case, threads, native

    def outputs(self, samples: Sequence[str]) -> list[Tensors]:
        """Empty where it cannot run the model, as when that has a TensorRT plugin."""
        found: list[Tensors] = []
        try:
            run = self.open()
            for sample in samples:
                found.append(run(tensors.load(Path(sample))))
        except RouteError as error:
            reason, sample = str(error), samples[len(found)]
            # A GPU reads past the end of a table without a word, so only the CPU can tell.
            certain = self._native or _BAD_INDEX.search(reason) or self._case.is_made(sample)
            if _IN_A_NODE in reason and certain:
                raise ConfigError(refusal(self._case, sample, reason)) from error
            print(f"ONNX Runtime cannot run this model: {reason}")
            return []
        return found

    def open(self) -> Infer:
        plugins = self._case.plugins if self._native else ()
        return open_model(Path(self._case.model), session_options(plugins, self._threads))


def session_options(plugins: Iterable[str], threads: int) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = False  # an output that is kept would hold on to all of it
    for plugin in plugins:
        try:
            options.register_custom_ops_library(plugin)
        except Exception as error:
            raise ConfigError(f"plugins: {plugin} does not load: {error}") from error
    return options


def open_model(path: Path, options: Any, preface: str = "") -> Infer:
    """The result may be given more tensors than it takes. Its errors begin with `preface`."""
    import onnxruntime as ort

    with _as_route_error(preface):
        session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    optional = [port.name for port in session.get_overridable_initializers()]

    @_as_route_error(preface)
    def run(given: Tensors) -> Tensors:
        taken = [*names, *(name for name in optional if name in given)]
        return run_session(session, {name: given[name] for name in taken})

    return run


def refusal(case: Case, sample: str, reason: str) -> str:
    arrays = tensors.load(Path(sample)).items()
    shapes = ", ".join(f"'{name}' at {list(array.shape)}" for name, array in arrays)
    if _NO_MEMORY.search(reason):
        advice = "The shapes are too large for this machine's memory."
    elif case.is_made(sample):
        return (
            f"The model does not run on {case.label(sample)}, which `shapes:` declares. Narrow "
            f"that, or give a sample of that shape. ONNX Runtime says: {reason}"
        )
    elif case.made_up:
        names = ", ".join(map(repr, case.made_up))
        advice = (
            f"The values of {names} were made up. Check `shapes:`, and give real `inputs:` "
            "or `values:`."
        )
    else:
        advice = "Check the values and shapes of `inputs:`."
    return (
        f"The model does not run on {case.label(sample)}, which has {shapes}. "
        f"{advice} ONNX Runtime says: {reason}"
    )


@contextmanager
def _as_route_error(preface: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its error classes share no base
        raise RouteError(preface + " ".join(str(error).split())) from error


def run_session(session: Any, inputs: Tensors) -> Tensors:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, map(_as_tensor, session.run(names, inputs)), strict=True))


def _as_tensor(value: Any) -> Array:
    """A map becomes a row in the order of its keys, and a sequence's items are stacked."""
    if isinstance(value, dict):
        row = np.array([value[key] for key in sorted(value)])
        return row.astype(np.float32) if row.dtype == float else row
    if value is None or isinstance(value, list):
        items = [_as_tensor(item) for item in value or ()] or [np.zeros(0, np.float32)]
        if len({item.shape for item in items}) == 1:
            return np.stack(items)
        return np.concatenate([item.ravel() for item in items])
    return np.asarray(value.astype(str) if value.dtype == object else value)
