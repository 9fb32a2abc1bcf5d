"""Makes the models that a study builds beside the user's own: lowered ones, and a part alone."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from routetune.measure.settings import Accuracy
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.graph import dtype_name, weights_of
from routetune.model.parts.flow import Flow
from routetune.model.parts.running import Chain, Cpu
from routetune.model.parts.weights import array_of, read, save
from routetune.model.precision.assignment import assign
from routetune.model.precision.lowering import Lowering
from routetune.model.precision.sensitivity import Meter, analyze
from routetune.model.precision.target import Target
from routetune.model.shapes import spanning
from routetune.model.tensors import Infer, Tensors
from routetune.space.precision import ANALYZED, Layout, Sensitivities

_ANALYZED_SAMPLES, _PART_SAMPLES = 8, 5
_NUDGE = 1e-4


class Variants:
    """The paths in a returned case are relative to the folder that the method filled."""

    def __init__(
        self, case: Case, layout: Layout, target: Target, scratch: Path, threads: int
    ) -> None:
        self._case, self._layout, self._target = case, layout, target
        self._cpu = Cpu(scratch, case.plugins if target.runtime_plugins else (), threads)

    def lowered(self, case: Case, route: Mapping[str, str], folder: Path) -> Case:
        """`case` is the study's own, or that of one of its parts."""
        files = self.write_lowered(case, route, folder / "model.onnx")
        return replace(case, model_files=[path.name for path in files])

    def write_lowered(self, case: Case, route: Mapping[str, str], path: Path) -> list[Path]:
        wanted = assign(self._flow, self._layout, route)
        model = self._flow.model if case.model == self._case.model else read(Path(case.model))
        lowering = Lowering(self._target, self._cpu, lambda: _loaded(case.samples))
        return save(lowering.apply(model, wanted), path, outside=len(case.model_files) > 1)

    def part(self, number: int, folder: Path) -> Case:
        """Its references are its own outputs within the float model."""
        case, chain = self._case, Chain(self._flow, self._cpu)
        samples = list(_loaded([case.timed, *case.samples[:_PART_SAMPLES]]))
        values, made = next(islice(chain.walk(samples), number, None))
        graph = chain.parts[number].graph
        inputs = [{port.name: sample[port.name] for port in graph.input} for sample in values]

        shapes = {port.name: [list(one[port.name].shape) for one in inputs] for port in graph.input}
        return replace(
            case,
            model_files=[path.name for path in save(chain.parts[number], folder / "model.onnx")],
            inputs=_types(graph.input),
            outputs=_types(graph.output),
            profiles={name: spanning(seen) for name, seen in shapes.items()},
            samples=tensors.save_all(folder, "sample", inputs[1:]),
            timed=tensors.save_all(folder, "timed", inputs[:1])[0],
            references=tensors.save_all(folder, "given", made[1:]),
            mix=[],
            held_out=[],
            labels={},
            padded={},
            unanswered=[],
        )

    def nudged(self) -> Infer:
        """The model with its scales and biases moved by a little more than rounding would."""
        model, random = read(Path(self._case.model)), np.random.default_rng(0)
        for tensor in weights_of(model):
            if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) < 2:
                array = array_of(tensor)
                # Whole numbers may be sizes or exponents, which must stay whole.
                nudge = _NUDGE * random.uniform(-1, 1, array.shape) * (array != array.round())
                moved = np.asarray(array * (1 + nudge), np.float32)
                tensor.CopyFrom(numpy_helper.from_array(moved, tensor.name))
        return self._cpu.open(model)

    def sensitivities(self, accuracy: Accuracy) -> Sensitivities:
        own = [sample for sample in self._case.samples if not self._case.is_made(sample)]
        some = own[:: max(1, len(own) // _ANALYZED_SAMPLES)][:_ANALYZED_SAMPLES]
        samples = list(_loaded([*some, *filter(self._case.is_made, self._case.samples)]))
        meter = Meter(accuracy, samples, self._case.padded)
        return analyze(self._flow, self._layout, self._target, self._cpu, samples, meter, _report)

    @cached_property
    def _flow(self) -> Flow:
        return Flow(read(Path(self._case.model)))


def _report(done: int, parts: int) -> None:
    print(f"{ANALYZED} {done} of {parts} parts.")


def _loaded(paths: Iterable[str]) -> Iterable[Tensors]:
    return (tensors.load(Path(path)) for path in paths)


def _types(ports: Iterable[onnx.ValueInfoProto]) -> dict[str, str]:
    return {port.name: dtype_name(port.type.tensor_type.elem_type) for port in ports}
