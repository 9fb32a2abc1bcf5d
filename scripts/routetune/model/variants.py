"""Makes the models that a study builds beside the user's own: lowered ones, and a part alone."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import onnx

from routetune.errors import RouteError
from routetune.files import Json
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.graph import dtype_name
from routetune.model.parts.flow import Flow
from routetune.model.parts.running import Chain, Cpu
from routetune.model.parts.weights import read, save
from routetune.model.precision.lowering import Lowering, calibration_share, kinds_by_tensor
from routetune.model.precision.survey import survey
from routetune.model.precision.target import Target
from routetune.model.shortening import shortened
from routetune.model.tensors import Tensors
from routetune.space.precision import Layout

_SURVEYED_SAMPLES, _PART_SAMPLES = 8, 5


class Variants:
    """A case that a method gives names its files from within the folder that was filled."""

    def __init__(
        self, case: Case, layout: Layout, target: Target, scratch: Path, threads: int
    ) -> None:
        self._case, self._layout, self._target = case, layout, target
        self._cpu = Cpu(scratch, case.plugins if target.runtime_plugins else (), threads)

    def lowered(self, case: Case, choices: Mapping[str, str], folder: Path) -> Case:
        """`case` is the study's own, or that of one of its parts."""
        kinds = kinds_by_tensor(self._flow, self._layout, choices)
        model = self._flow.model if case.model == self._case.model else read(Path(case.model))
        share = calibration_share(case.samples)
        model = Lowering(self._target, self._cpu, lambda: _loaded(share)).apply(model, kinds)
        files = save(model, folder / "model.onnx", outside=len(case.model_files) > 1)
        return replace(case, model_files=[path.name for path in files])

    def part(self, number: int, folder: Path) -> Case:
        """Its references are its own outputs within the float model."""
        case, chain = self._case, Chain(self._flow, self._cpu)
        samples = list(_loaded([case.timed, *case.samples[:_PART_SAMPLES]]))
        values, made = next(islice(chain.walk(samples), number, None))
        graph = chain.parts[number].graph
        inputs = [{port.name: sample[port.name] for port in graph.input} for sample in values]

        def profile(name: str) -> dict[str, list[int]]:
            sizes = list(zip(*(sample[name].shape for sample in inputs), strict=False))
            bounds = {"min": min, "opt": lambda seen: seen[0], "max": max}
            return {bound: list(map(pick, sizes)) for bound, pick in bounds.items()}  # type: ignore[call-overload]

        return replace(
            case,
            model_files=[path.name for path in save(chain.parts[number], folder / "model.onnx")],
            inputs=_types(graph.input),
            outputs=_types(graph.output),
            profiles={port.name: profile(port.name) for port in graph.input},
            samples=tensors.save_all(folder, "sample", inputs[1:]),
            timed=tensors.save_all(folder, "timed", inputs[:1])[0],
            references=tensors.save_all(folder, "given", made[1:]),
            mix=[],
        )

    def short(self, folder: Path) -> Case:
        """With shortened samples and their references, or with none."""
        case, samples, references = self._case, [], []
        with suppress(RouteError):  # only a model that the CPU runs has references for them
            if not case.random and (made := shortened(list(_loaded(_some(case.samples))))):
                outputs = list(self._cpu.run(self._flow.model, made))
                checked = [
                    {n: a for n, a in o.items() if n not in case.unanswered} for o in outputs
                ]
                samples, references = (
                    tensors.save_all(folder, "sample", made),
                    tensors.save_all(folder, "given", checked),
                )
        return replace(case, samples=samples, references=references)

    def survey(self, short: Case, ignore: Collection[str]) -> Json:
        own = _some(self._case.samples)[: _SURVEYED_SAMPLES - len(short.samples)]
        samples = list(_loaded([*own, *short.samples]))
        return survey(self._flow, self._layout, self._target, self._cpu, samples, ignore)

    @cached_property
    def _flow(self) -> Flow:
        return Flow(read(Path(self._case.model)))


def _some(paths: list[str]) -> list[str]:
    """In pairs from all over the list, so that the first of each is one that calibrates."""
    step = 2 * max(1, len(paths) // _SURVEYED_SAMPLES)
    some = [path for at in range(0, len(paths), step) for path in paths[at : at + 2]]
    return some[:_SURVEYED_SAMPLES]


def _loaded(paths: Iterable[str]) -> Iterable[Tensors]:
    return (tensors.load(Path(path)) for path in paths)


def _types(ports: Iterable[onnx.ValueInfoProto]) -> dict[str, str]:
    return {port.name: dtype_name(port.type.tensor_type.elem_type) for port in ports}
