"""Precision as knobs: one for the model, one for each part, and one for each heavy operator.

A knob left at `inherit` takes the value of the one above it. Stored routes name parts and operators
by number, so any change to how a model is cut must raise `_METHOD` in steps/probe.py.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import TypedDict

import msgspec

from routetune.files import Json
from routetune.space.knobs import Knob

ROOT, KEEP, INHERIT = "-precision", "keep", "inherit"
SCREEN = "-screened_part"  # in a route that is tried on one part instead of the whole


@dataclass(frozen=True)
class Kind:
    dtype: str
    smooth: bool = False  # SmoothQuant, which moves outlier channels' size into the weights
    rows: bool = False  # per-token scaling, which gives each row of the activations its own scale


KINDS = {
    KEEP: Kind("unchanged"),
    "fp16": Kind("float16"),
    "bf16": Kind("bfloat16"),
    "int8": Kind("int8"),
    "int8_smooth": Kind("int8", smooth=True),
    "int8_rows": Kind("int8", rows=True),
    "int8_both": Kind("int8", smooth=True, rows=True),
}
FLOAT16_KINDS = ("fp16", "bf16")


class Sensitivity(TypedDict):
    harm: float  # the squared relative error that it adds to the model's outputs
    saving: float  # in multiplications


Sensitivities = dict[str, dict[str, Sensitivity]]  # by an operator's knob, then by kind


@dataclass(frozen=True)
class Operator:
    knob: str
    type: str
    tensor: str  # its output, since nodes need not have names
    weights: int
    kinds: list[str]  # those that the back end has for it
    dynamic: bool  # whether int8 takes its activations' range as it runs, or from the samples

    def taking(self, kind: str) -> str:
        """The nearest kind that it supports: the one asked for, plain int8, or `keep`."""
        plain = "int8" if KINDS[kind].dtype == "int8" else KEEP
        return next((near for near in (kind, plain) if near in self.kinds), KEEP)


@dataclass(frozen=True)
class Part:
    knob: str
    signature: str
    nodes: int
    operators: list[Operator]  # a part with none is not tunable

    @property
    def light_kinds(self) -> list[str]:
        """The kinds that its light nodes, which are all but the operators, can take."""
        return [KEEP, *(k for k in FLOAT16_KINDS if any(k in one.kinds for one in self.operators))]


@dataclass(frozen=True)
class Layout:
    kinds: list[str]
    parts: list[Part]

    @classmethod
    def of(cls, document: Json | None) -> "Layout":
        return msgspec.convert(document or {"kinds": [], "parts": []}, cls)

    @property
    def tunable(self) -> list[Part]:
        return [part for part in self.parts if part.operators]

    @property
    def operators(self) -> list[Operator]:
        return [operator for part in self.parts for operator in part.operators]

    def knobs(self) -> Iterator[Knob]:
        def knob(name: str, operators: list[Operator], text: str) -> Knob:
            kinds = [k for k in self.kinds if any(k in one.kinds for one in operators)]
            values = (KEEP, *kinds) if name == ROOT else (INHERIT, KEEP, *kinds)
            return Knob(name, values[0], values, text, "lossy", swept=name == ROOT)

        if self.operators:
            yield knob(ROOT, self.operators, "The precision of the whole model.")
        for part in self.tunable:
            yield knob(part.knob, part.operators, f"The precision of a part of {part.nodes} nodes.")
            for one in part.operators:
                yield knob(one.knob, [one], f"The precision of the {one.type} for {one.tensor}.")

    def choices(self, route: Mapping[str, str]) -> dict[str, str]:
        """By knob, the resolved kind of each operator and of each tunable part's light nodes."""

        def asked(knob: str, above: str) -> str:
            return above if route.get(knob, INHERIT) == INHERIT else route[knob]

        root, chosen = route.get(ROOT, KEEP), {}
        for part in self.tunable:
            kind = asked(part.knob, root)
            light = root if KINDS[kind].dtype == "int8" else kind
            chosen[part.knob] = light if light in FLOAT16_KINDS else KEEP
            chosen |= {one.knob: one.taking(asked(one.knob, kind)) for one in part.operators}
        return chosen

    def spelling(self, choices: Mapping[str, str], free: Collection[str]) -> dict[str, str]:
        """A short route that resolves to these choices, and sets only the knobs in `free`."""
        roots = [kind for kind in (KEEP, *self.kinds) if kind in {KEEP, *choices.values()}]
        routes = []
        for root in roots:
            route = {ROOT: root} if root != KEEP else {}
            for part in (part for part in self.tunable if part.knob in free):
                options = [self._part(part, root, kind, choices, free) for kind in roots]
                if not (fitting := [option for option in options if option is not None]):
                    break
                route |= sorted(fitting, key=len)[0]
            else:
                routes.append(route)
        return min(routes, key=len)

    def _part(
        self, part: Part, root: str, kind: str, wanted: Mapping[str, str], free: Collection[str]
    ) -> dict[str, str] | None:
        if kind not in (root, KEEP) and not any(kind in one.kinds for one in part.operators):
            return None
        route = {} if kind == root else {part.knob: kind}
        got = Layout(self.kinds, [part]).choices({ROOT: root} | route)
        if got[part.knob] != wanted[part.knob]:
            return None
        others = (one.knob for one in part.operators if one.knob in free)
        return route | {knob: wanted[knob] for knob in others if got[knob] != wanted[knob]}

    def repeated_part(self) -> int | None:
        """One of at least three equal parts that make up most of the model."""
        signatures = Counter(part.signature for part in self.tunable)
        for number, part in enumerate(self.parts):
            times, weights = signatures[part.signature], sum(o.weights for o in part.operators)
            if (
                times >= 3
                and 2 * times * part.nodes > sum(other.nodes for other in self.parts)
                and 2 * times * weights > sum(one.weights for one in self.operators)
            ):
                return number
        return None


def is_precision(knob: str) -> bool:
    return knob.partition(":")[0] == ROOT
