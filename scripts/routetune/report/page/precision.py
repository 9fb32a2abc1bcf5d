"""The precision that each heavy operator has in the engine."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from routetune.files import Json, read_json_if_whole
from routetune.report.page.study import Study
from routetune.schemas import problem
from routetune.space.precision import FLOAT16_KINDS, KEEP


class Operator(NamedTuple):
    knob: str
    type: str
    tensor: str
    kind: str


class Part(NamedTuple):
    number: int
    rest: str  # the kind of its light nodes
    operators: list[Operator]


@dataclass(frozen=True)
class Precision:
    parts: list[Part]  # those that are tunable

    @property
    def operators(self) -> list[Operator]:
        return [one for part in self.parts for one in part.operators]

    @property
    def kinds(self) -> Counter[str]:
        return Counter(one.kind for one in self.operators)

    @property
    def high(self) -> list[Operator]:
        """Those that stayed in a higher precision than the others took."""
        floats = {KEEP, *FLOAT16_KINDS}
        high = floats if self.kinds.keys() - floats else {KEEP}
        return [one for one in self.operators if one.kind in high]


def precision(study: Study) -> Precision | None:
    summary, layout = study.summary, study.subject.layout
    policy = read_json_if_whole(Path(summary["policy"])) if summary["policy"] else None
    if policy is None or problem("policy", policy):
        return None
    # A policy leaves out the changes that were not credited, but the engine has them all.
    built = layout.choices(summary["fixed"] | summary["changes"]) if layout else {}
    knobs = dict(enumerate(part.knob for part in layout.parts)) if layout else {}

    def operator(choice: Json) -> Operator:
        knob = choice.get("knob", "")
        kind = built.get(knob, choice["descriptor"]["name"])
        return Operator(knob, choice.get("operator", ""), choice.get("output", ""), kind)

    parts = [
        Part(
            number,
            built.get(knobs.get(number, ""), part["descriptor"]["name"]),
            list(map(operator, part["children"])),
        )
        for number, part in enumerate(policy["model"]["children"])
        if part["children"]
    ]
    return Precision(parts) if parts else None
