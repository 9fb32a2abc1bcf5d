"""Estimates what each kind of precision costs and saves at each operator, without a build.

One part at a time, its operators are converted side by side and fed their float inputs, which gives
each one's error. That error is added to the float part alone, to see how much of it comes out. And
all of a part's errors together are run through the later parts, to see how much of that lasts.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import ml_dtypes
import numpy as np
import onnx
from onnx import helper

from routetune.errors import RouteError
from routetune.files import Json
from routetune.model.parts.extract import port
from routetune.model.parts.flow import Flow
from routetune.model.parts.running import Chain, Cpu
from routetune.model.precision.harm import RUINED, Harm
from routetune.model.precision.lowering import Lowering, calibration_share
from routetune.model.precision.target import Target
from routetune.model.tensors import Array, Tensors
from routetune.space.precision import HALVES, KINDS, Layout, Operator

# The share of an operator's time that a kind is expected to save. Builds have the last word.
_SAVED = {"float16": 0.5, "bfloat16": 0.5, "int8": 0.7}
_PASS = 12  # multiplications that take as long as reading and writing one element
_ERROR, _EXACT = "/error", "/exact"


def survey(
    flow: Flow,
    layout: Layout,
    target: Target,
    cpu: Cpu,
    samples: list[Tensors],
    harm: Harm,
) -> Json:
    """By operator's knob and kind, as `space.ladders` takes it."""
    chain = Chain(flow, cpu)
    found: Json = {}
    exact_ends: list[Tensors] = []
    for number, (values, _) in enumerate(chain.walk(samples)):
        if operators := layout.parts[number].operators:
            part = _Part(chain.parts[number], operators, cpu, values)
            rows, trial = part.measure(target, harm)
            exact, spoilt = part.outputs({}), part.outputs(trial)
            exact_ends = exact_ends or _outputs(flow, chain.finish(number, values, exact))
            far = harm.at_outputs(chain.finish(number, values, spoilt), exact_ends)
            near = harm.within(spoilt, exact)
            for row in (row for kinds in rows.values() for row in kinds.values()):
                # Labels that happen to stay say nothing of how much of the error lasts.
                row["harm"] *= far / near if far and 0 < near < RUINED else 1
            found |= rows
    return found


def _outputs(flow: Flow, samples: list[Tensors]) -> list[Tensors]:
    return [{name: values[name] for name in flow.outputs} for values in samples]


class _Part:
    def __init__(
        self, model: onnx.ModelProto, operators: list[Operator], cpu: Cpu, values: list[Tensors]
    ) -> None:
        self._flow, self._operators, self._cpu = Flow(model), operators, cpu
        self._nodes = {one.tensor: self._flow.maker[one.tensor] for one in operators}
        self._probe = cpu.open(self._with_errors())
        self._values = values
        nothing = {name + _ERROR: np.zeros((), np.float32) for name in self._nodes}
        self._quiet = [sample | nothing for sample in values]
        self._seen = [sample | self._probe(sample) for sample in self._quiet]

    def outputs(self, errors: dict[str, list[Array]]) -> list[Tensors]:
        made = (
            self._probe(sample | {name + _ERROR: error[at] for name, error in errors.items()})
            for at, sample in enumerate(self._quiet)
        )
        return [{name: values[name] for name in self._flow.outputs} for values in made]

    def measure(self, target: Target, harm: Harm) -> tuple[Json, dict[str, list[Array]]]:
        """The estimates at the part's own outputs, and a typical error for each operator."""
        exact, rows = self.outputs({}), {one.knob: dict[str, Json]() for one in self._operators}
        typical: dict[str, list[Array]] = {}
        for kind in sorted(target.kinds, key=lambda kind: kind != "int8"):
            with suppress(RouteError):  # a kind that cannot be tried is left out of the ladders
                for one, errors in self._errors(kind, target):
                    typical.setdefault(one.tensor, errors)
                    done = harm.within(self.outputs({one.tensor: errors}), exact)
                    rows[one.knob][kind] = {"harm": done, "saving": self._saving(one, kind)}
        return rows, typical

    def _errors(self, kind: str, target: Target) -> Iterator[tuple[Operator, list[Array]]]:
        operators = [one for one in self._operators if kind in one.kinds]
        if kind in HALVES:  # the CPU has few 16-bit kernels, so rounding the result stands in
            dtype = np.float16 if kind == "fp16" else ml_dtypes.bfloat16
            with np.errstate(over="ignore"):
                for one in operators:
                    exact = [seen[one.tensor] for seen in self._seen]
                    yield one, [e.astype(dtype).astype(np.float32) - e for e in exact]
        elif operators:
            lowering = Lowering(target, self._cpu, lambda: calibration_share(self._seen))
            kinds = {one.tensor + _EXACT: kind for one in operators}
            apart = lowering.apply(self._side_by_side(operators), kinds)
            made = list(self._cpu.run(apart, self._seen))
            for one in operators:
                pairs = zip(made, self._seen, strict=True)
                yield one, [new[one.tensor + _EXACT] - seen[one.tensor] for new, seen in pairs]

    def _saving(self, one: Operator, name: str) -> float:
        kind, seen = KINDS[name], self._seen[0]
        node = self._flow.nodes[self._nodes[one.tensor]]
        read, written = seen[node.input[0]], seen[one.tensor]
        channels = (read if one.type == "ConvTranspose" else written).shape
        positions = math.prod(channels) / max(channels[1 if "Conv" in one.type else -1], 1)
        passes = kind.smooth * read.size + kind.rows * (3 * read.size + written.size)
        return float(_SAVED[kind.dtype] * positions * one.weights - _PASS * passes)

    def _with_errors(self) -> onnx.ModelProto:
        """The part, with an input that is added to each operator's result."""
        model = self._flow.in_order()
        graph, flow = model.graph, self._flow
        reads = (name for at in self._nodes.values() for name in flow.reads[at])
        shown = {*(n for n in reads if n in flow.maker and n not in flow.constants), *self._nodes}
        graph.output.extend(port(flow, name) for name in sorted(shown - set(flow.outputs)))
        for name, at in self._nodes.items():
            graph.node[at].output[0] = name + _EXACT
            graph.node.append(helper.make_node("Add", [name + _EXACT, name + _ERROR], [name]))
            graph.input.append(helper.make_tensor_value_info(name + _ERROR, 1, None))
        return model

    def _side_by_side(self, operators: Sequence[Operator]) -> onnx.ModelProto:
        """Each operator reads the float part's tensors, and none reads another's result."""
        model, flow = self._flow.in_order(), self._flow
        graph, places = model.graph, {self._nodes[one.tensor] for one in operators}
        reads = {name for at in places for name in flow.reads[at]} - flow.constants
        del graph.input[:], graph.output[:], graph.value_info[:]
        graph.input.extend(port(flow, name) for name in sorted(reads))
        for at in reversed(flow.working):
            if at in places:
                graph.output.append(port(flow, graph.node[at].output[0]))
                graph.node[at].output[:] = [n and n + _EXACT for n in graph.node[at].output]
                graph.output[-1].name += _EXACT
            else:
                del graph.node[at]
        return Flow(model).in_order()
