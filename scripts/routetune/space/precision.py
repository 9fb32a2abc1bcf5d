"""Precision as knobs: one for the model, one for each part, and one for each heavy operator.

A knob left at `inherit` takes the value of the one above it. Stored routes name parts and operators
by number, so any change to how a model is cut must raise `_METHOD` in steps/probe.py.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypedDict

import msgspec

from routetune.files import Json
from routetune.space.knobs import Knob

ROOT, KEEP, INHERIT = "-precision", "keep", "inherit"
SCREEN = "-screened_part"  # in a route that is tried on one part instead of the whole
ANALYZED = "the sensitivity analysis has done"  # begins its lines of progress in a log
_PLACEMENT = "-qdq"
_PLACED = {
    "residual": "Whether the residual inputs of additions get Q/DQ",
    "attention": "Whether attention's own two products get Q/DQ",
    "patches": "Whether the result of a patch embedding gets Q/DQ",
}


@dataclass(frozen=True)
class Kind:
    dtype: str
    smooth: bool = False  # SmoothQuant, which moves outlier channels' size into the weights
    rows: bool = False  # per-token scaling, which gives each row of the activations its own scale
    weights_only: bool = False  # whether the activations stay floats

    @property
    def quantized(self) -> bool:
        return self.dtype in ("int8", "int4", "float8_e4m3fn")

    @property
    def calibrated(self) -> bool:
        """Whether its activations are quantized too, which takes their ranges."""
        return self.quantized and not self.weights_only

    @property
    def plain(self) -> str:
        """The name of the kind that it is without SmoothQuant and per-token scaling."""
        wanted = replace(self, smooth=False, rows=False)
        return next(name for name, kind in KINDS.items() if kind == wanted)


KINDS = {
    KEEP: Kind("unchanged"),
    "fp16": Kind("float16"),
    "bf16": Kind("bfloat16"),
    "int8": Kind("int8"),
    "int8_smooth": Kind("int8", smooth=True),
    "int8_rows": Kind("int8", rows=True),
    "int8_both": Kind("int8", smooth=True, rows=True),
    "fp8": Kind("float8_e4m3fn"),
    "int8_weights": Kind("int8", weights_only=True),
    "int4_weights": Kind("int4", weights_only=True),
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
    # Those of its kinds that would not speed it up, and that it takes only from its own knob.
    slowed: list[str] = field(default_factory=list)

    def inheriting(self, kind: str, around: str) -> str:
        """The nearest kind that serves it: the one asked for, its plain form, or its part's."""
        near = (kind, KINDS[kind].plain, around)
        return next((k for k in near if k in {KEEP, *self.kinds} - {*self.slowed}), KEEP)


@dataclass(frozen=True)
class Part:
    knob: str
    signature: str
    nodes: int
    operators: list[Operator]  # a part with none is not tunable
    # The other places in it that can have Q/DQ, and the default of each one's knob.
    placements: dict[str, str] = field(default_factory=dict)

    @property
    def light_kinds(self) -> list[str]:
        """The kinds that its light nodes, which are all but the operators, can take."""
        return [KEEP, *(k for k in FLOAT16_KINDS if any(k in one.kinds for one in self.operators))]


@dataclass(frozen=True)
class Layout:
    kinds: list[str]
    parts: list[Part]
    around: str = KEEP  # the kind of what is not quantized, in a part that is

    @classmethod
    def of(cls, document: Json | None) -> "Layout":
        return msgspec.convert(document or {"kinds": [], "parts": []}, cls)

    @property
    def tunable(self) -> list[Part]:
        return [part for part in self.parts if part.operators]

    @property
    def operators(self) -> list[Operator]:
        return [operator for part in self.parts for operator in part.operators]

    def without(self, kinds: Collection[str]) -> "Layout":
        def less(one: Operator) -> Operator:
            return replace(one, kinds=[kind for kind in one.kinds if kind not in kinds])

        parts = [replace(part, operators=list(map(less, part.operators))) for part in self.parts]
        return replace(self, kinds=[k for k in self.kinds if k not in kinds], parts=parts)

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

    def placement_knobs(self) -> list[Knob]:
        """Only `-precision=auto` brings them into a search, since they do nothing without Q/DQ."""
        knobs = {}
        for _, name, knob, default in self._placements():
            values = tuple(dict.fromkeys((default, "on", "off")))
            text = f"{_PLACED[name]}, in part {knob.split(':')[1]} and those like it."
            knobs[knob] = Knob(knob, values[0], values, text, "lossy", swept=False)
        return list(knobs.values())

    def placements(self, route: Mapping[str, str]) -> dict[str, list[str]]:
        """By a part's knob, the places that get Q/DQ if the operator before them does."""
        choices, found = self.choices(route), dict[str, list[str]]()
        for part, name, knob, default in self._placements():
            # An operator that needs more than plain 8 bits shows that its part is sensitive.
            plain = all(choices[one.knob] in ("int8", "fp8") for one in part.operators)
            if route.get(knob, default) in ("on", "auto" * plain):
                found.setdefault(part.knob, []).append(name)
        return found

    def _placements(self) -> Iterator[tuple[Part, str, str, str]]:
        """Equal parts share a knob, which has the number of the first."""
        first: dict[str, int] = {}
        for number, part in enumerate(self.parts):
            shared = first.setdefault(part.signature, number)
            for name, default in part.placements.items():
                yield part, name, f"{_PLACEMENT}:{shared}:{name}", default

    def choices(self, route: Mapping[str, str]) -> dict[str, str]:
        """By knob, the resolved kind of each operator and of each tunable part's light nodes."""

        def asked(knob: str, above: str) -> str:
            return above if route.get(knob, INHERIT) == INHERIT else route[knob]

        root, chosen = route.get(ROOT, KEEP), {}
        for part in self.tunable:
            kind = asked(part.knob, root)
            light = kind
            if KINDS[kind].quantized:
                light = root if root in FLOAT16_KINDS else self.around
            chosen[part.knob] = light = light if light in part.light_kinds else KEEP
            for one in part.operators:
                chosen[one.knob] = asked(one.knob, one.inheriting(kind, light))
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
        got = replace(self, parts=[part]).choices({ROOT: root} | route)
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


def shapes_the_graph(knob: str) -> bool:
    """Whether it says what the builder is given, and not what the builder does."""
    return knob == SCREEN or knob.partition(":")[0] in (ROOT, _PLACEMENT)
