"""A route as a tree of choices, which outlives the weights that it was tuned on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Final

from routetune.config import Settings
from routetune.errors import ConfigError, ExpressionError, nearest
from routetune.files import Json, digest
from routetune.schemas import problem
from routetune.space.knobs import Knobs
from routetune.space.precision import KEEP, KINDS, SCREEN, Layout, Operator, Part, is_precision

FORMAT = 1
POLICY_CACHE = "policy.cache"  # a copy of the winner's timing cache, beside policy.json
REPRODUCIBLE: Final = "reproducible"


@dataclass(frozen=True)
class Descriptor:
    """All that identifies a choice."""

    backend: str
    kind: str  # "route" for the builder's knobs, "part" or "operator" for a precision
    parameters: tuple[tuple[str, str], ...]
    name: str

    @classmethod
    def of(cls, document: Json) -> "Descriptor":
        parameters = tuple(sorted(document["parameters"].items()))
        return cls(document["backend"], document["kind"], parameters, document["name"])

    def as_json(self) -> Json:
        return asdict(self) | {"parameters": dict(self.parameters)}


@dataclass(frozen=True)
class Choice:
    descriptor: Descriptor
    own: frozenset[str]  # attributes
    place: Json
    children: Sequence["Choice"] = ()

    @property
    def attributes(self) -> frozenset[str]:
        return self.own.union(*(child.attributes for child in self.children))

    def as_json(self, reproducible: bool) -> Json:
        """An engine that repeats itself is made of choices that do. If not, none is cleared."""
        return self.place | {
            "descriptor": self.descriptor.as_json(),
            "id": digest(self.descriptor.as_json()),
            "attributes": sorted(self.attributes | ({REPRODUCIBLE} if reproducible else set())),
            "children": [child.as_json(reproducible) for child in self.children],
        }


class Policies:
    """Goes from routes to policies and back, for one model and back end."""

    def __init__(self, settings: Settings, knobs: Knobs, layout: Layout) -> None:
        self._settings, self._knobs, self._layout = settings, knobs, layout
        self.need_repeats = REPRODUCIBLE in (*settings.require, *settings.forbid)

    def tree(self, route: Mapping[str, str]) -> Choice:
        built = {k: v for k, v in route.items() if k != SCREEN and not is_precision(k)}
        knobs = [self._knobs[name] for name in built if name in self._knobs]
        own = {"lossy" for knob in knobs if knob.risk != "safe"}
        own = own.union(*(knob.attributes for knob in knobs))
        choices = self._layout.choices(route)
        parts = [self._part(n, part, choices) for n, part in enumerate(self._layout.parts)]
        return Choice(self._descriptor("route", built, "model"), frozenset(own), {}, parts)

    def is_lossy(self, route: Mapping[str, str]) -> bool:
        knobs = self._knobs
        return any(is_precision(k) or (k in knobs and knobs[k].risk != "safe") for k in route)

    def forbidden(self, route: Mapping[str, str]) -> str | None:
        """Why a route is ruled out, where that is known without building it."""
        if self._settings.forbid or self._settings.require:
            return self._unmet(self.tree(route).attributes, {REPRODUCIBLE})
        return None

    def unmet(self, route: Mapping[str, str], reproducible: bool) -> str | None:
        """The same, once it has been measured."""
        if self._settings.forbid or self._settings.require:
            return self._unmet(
                self.tree(route).attributes | ({REPRODUCIBLE} if reproducible else set())
            )
        return None

    def permits(self, operator: Operator, kind: str) -> bool:
        return self._operator(operator, kind).own.isdisjoint(self._settings.forbid)

    def document(self, route: Mapping[str, str], reproducible: bool, tuned: Json) -> Json:
        return {"format": FORMAT, "tuned": tuned, "model": self.tree(route).as_json(reproducible)}

    def route(self, document: Json) -> dict[str, str]:
        """The route that a saved policy comes to here. Refuses one that does not fit."""
        if fault := problem("policy", document):
            raise ConfigError(f"it is not a policy that this version reads. {fault}")
        root, layout = document["model"], self._layout
        descriptor = Descriptor.of(root["descriptor"])
        if descriptor.backend != self._settings.backend:
            raise ConfigError(f"it is for {descriptor.backend}, not {self._settings.backend}.")
        if not any(part["children"] for part in root["children"]) and layout.operators:
            return self._built(descriptor)  # an earlier release found no operator in this model
        if len(root["children"]) != len(layout.parts):
            counts = f"{len(root['children'])} parts, and this one has {len(layout.parts)}"
            raise ConfigError(f"it is for a model of {counts}.")
        choices: dict[str, str] = {}
        for number, (part, saved) in enumerate(zip(layout.parts, root["children"], strict=True)):
            alike = saved.get("structure") == part.signature
            if not alike or len(saved["children"]) != len(part.operators):
                raise ConfigError(f"part {number} has other operators or shapes of weights.")
            choices |= self._choices(part, saved)
        free = {knob.name for knob in layout.knobs()}
        return self._built(descriptor) | layout.spelling(choices, free)

    def _choices(self, part: Part, saved: Json) -> dict[str, str]:
        """A descriptor must be one that this back end would write for that place."""
        places = [(part.knob, saved, [self._light(kind) for kind in part.light_kinds])]
        for one, child in zip(part.operators, saved["children"], strict=True):
            known = [self._operator(one, kind).descriptor for kind in (KEEP, *one.kinds)]
            places.append((one.knob, child, known))
        for knob, choice, known in places:
            if (descriptor := Descriptor.of(choice["descriptor"])) not in known:
                wanted = f"{descriptor.name} with {dict(descriptor.parameters)}"
                raise ConfigError(f"{self._settings.backend} has no {wanted} for {knob}.")
        return {knob: choice["descriptor"]["name"] for knob, choice, _ in places}

    def _built(self, descriptor: Descriptor) -> dict[str, str]:
        for name, value in descriptor.parameters:
            if name not in self._knobs or is_precision(name):
                raise ConfigError(f"there is no knob {name} here. {nearest(name, self._knobs)}")
            try:
                self._knobs[name].checked(value)
            except ExpressionError as error:
                raise ConfigError(str(error)) from error
        return dict(descriptor.parameters)

    def _part(self, number: int, part: Part, choices: Mapping[str, str]) -> Choice:
        kind = choices.get(part.knob, KEEP)
        return Choice(
            self._light(kind),
            frozenset(() if kind == KEEP else ["lossy"]),
            {"part": number, "structure": part.signature, "tunable": bool(part.operators)},
            [self._operator(one, choices[one.knob]) for one in part.operators],
        )

    def _light(self, kind: str) -> Descriptor:
        return self._descriptor("part", {"type": KINDS[kind].dtype}, kind)

    def _operator(self, operator: Operator, name: str) -> Choice:
        kind = KINDS[name]
        parameters, attributes = {"type": kind.dtype}, set() if name == KEEP else {"lossy"}
        if kind.weights_only:
            parameters["quantized"] = "weights"
        if kind.calibrated:
            parameters["ranges"] = "dynamic" if operator.dynamic else "calibrated"
            evened = {"channels": kind.smooth, "rows": kind.rows}
            parameters["evened"] = " and ".join(key for key, on in evened.items() if on) or "no"
            # A whole batch shares a dynamic range. A calibrated one is of the samples' shapes.
            attributes.add("accuracy_depends_on_batch" if operator.dynamic else "depends_on_shape")
        place = {"knob": operator.knob, "operator": operator.type, "output": operator.tensor}
        return Choice(self._descriptor("operator", parameters, name), frozenset(attributes), place)

    def _descriptor(self, kind: str, parameters: Mapping[str, str], name: str) -> Descriptor:
        return Descriptor(self._settings.backend, kind, tuple(sorted(parameters.items())), name)

    def _unmet(self, attributes: frozenset[str], unknown: Iterable[str] = ()) -> str | None:
        for attribute in attributes.intersection(self._settings.forbid):
            return f"it has the attribute {attribute}, which forbid rules out"
        for attribute in sorted(set(self._settings.require) - attributes.union(unknown)):
            return f"it lacks the attribute {attribute}, which require asks for"
        return None
