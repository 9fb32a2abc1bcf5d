"""Which outputs a trial's check left out, where a back end cannot promise to check them all."""

from collections.abc import Sequence
from dataclasses import dataclass

from routetune.measure.records import AccuracyRecord
from routetune.space.knobs import Knobs
from routetune.space.route import Route


def unchecked(outputs: Sequence[str] | None, accuracy: AccuracyRecord) -> list[str]:
    return [name for name in outputs or () if name not in accuracy["losses"]]


@dataclass(frozen=True)
class Coverage:
    outputs: Sequence[str] | None  # as the workload has them
    knobs: Knobs
    baseline: Route

    def bars(self, route: Route, accuracy: AccuracyRecord) -> str | None:
        """Why a route cannot win. A knob that the user has fixed is not the search's choice."""
        left_out = unchecked(self.outputs, accuracy)
        if self.outputs is None or (accuracy["losses"] and not left_out):
            return None
        for name, _ in sorted(route.changes - self.baseline.changes):
            if name in self.knobs and self.knobs[name].risk != "safe":
                what = f"'{left_out[0]}' was not" if accuracy["losses"] else "none was"
                return f"{name} can change the outputs, and {what} checked against a reference"
        return None
