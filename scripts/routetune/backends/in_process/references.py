"""A model's reference outputs, and how far from them rounding alone may take an engine."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from routetune.backends.base import Setup
from routetune.measure.settings import Accuracy
from routetune.measure.steadiness import check_steady
from routetune.model import rounding
from routetune.model.case import Case
from routetune.model.cautions import cautions
from routetune.model.checking import Checker
from routetune.model.derived import Derived
from routetune.model.precision.target import Target
from routetune.model.tensors import Tensors

_REPEATED_SAMPLES = 8


@dataclass(frozen=True)
class References:
    case: Case
    accuracy: Accuracy
    computes_in: str
    takes_seeds: bool

    @property
    def seeded(self) -> bool:
        return bool(self.case.random) and self.accuracy.seed is not None

    def set_up(self, derived: Derived, target: Target, kept: Path) -> Setup:
        case, accuracy, cpu, varying = self.case, self.accuracy, derived.unoptimized(self.case), []
        if case.random and not self.seeded:
            twice = [sample for sample in case.samples[:_REPEATED_SAMPLES] for _ in range(2)]
            outputs = cpu.outputs(twice)
            varying = self.check_steady(zip(outputs[::2], outputs[1::2], strict=True))
        own = derived.write_references(case, kept) == "default"
        floors, ceilings = self._floors(own), rounding.ceilings_of(case, self.computes_in)
        checker, layout = self.checker(kept), derived.layout
        if rounding.quantizes_itself(case):
            ceilings = rounding.with_steps(ceilings, checker, cpu, derived.nudged, kept)
        if case.references:
            ceilings = rounding.with_given(ceilings, accuracy, floors, checker, cpu, kept)
        return Setup(
            floors,
            ceilings,
            labels=case.learned,
            repairable=not (own and target.runtime_plugins and accuracy.reference == "auto"),
            against_default=own,
            knobs=[knob.entry() for knob in (*layout.knobs(), *layout.placement_knobs())],
            notes=cautions(case, accuracy, varying, own),
        )

    def checker(self, kept: Path) -> Checker:
        return Checker(self.case, self.accuracy, kept, self._floors(against_itself=False))

    def check_steady(self, pairs: Iterable[tuple[Tensors, Tensors]]) -> list[str]:
        accuracy = replace(self.accuracy, ignore=[*self.accuracy.ignore, *self.case.unanswered])
        floors = self._floors(against_itself=True)
        return check_steady(pairs, accuracy, floors, self.case.random, self.takes_seeds)

    def _floors(self, against_itself: bool) -> dict[str, float]:
        # Measured against itself, the default route does not show how much rounding there is.
        return rounding.floors_of(self.case, self.computes_in if against_itself else "float64")
