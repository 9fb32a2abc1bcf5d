"""Judges stored losses."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from routetune.files import Json

# The relative distance that rounding and a different order of sums can explain, by type.
_FLOORS = {"float64": 1e-9, "float32": 1e-4, "float16": 5e-3, "bfloat16": 3e-2}
# A default route this far from the reference is no yardstick: twice as far would pass anything.
_FARTHEST_DEFAULT = 0.25


def floor_for(dtype: str) -> float:
    return _FLOORS.get(dtype, 0.1 if dtype.startswith("float") else 0.0)


def only_if_ruined(accuracy: Json) -> Json:
    """For a part's outputs, which the user's threshold does not speak of."""
    far = (name for name, by in accuracy["losses"].items() if by["relative"] > _FARTHEST_DEFAULT)
    fault = accuracy["fault"] or next((f"output '{name}' is far off" for name in far), None)
    return accuracy | {"losses": {}, "fault": fault}


@dataclass(frozen=True)
class Tolerance:
    """The user's threshold or, without one, twice the default route's distance."""

    algorithm: str
    threshold: float | None
    floors: Mapping[str, float] = field(default_factory=dict)  # by output
    margin: float = 0

    @property
    def metric(self) -> str:
        return "relative" if self.threshold is None else self.algorithm

    def loss(self, accuracy: Json) -> float | None:
        """The worst loss of any output, or None where none was measured."""
        return max(self._by_output(accuracy).values(), default=None)

    def breach(self, accuracy: Json, default: Json) -> str | None:
        """Why outputs are not good enough, or None where they are."""
        if accuracy["fault"]:
            return str(accuracy["fault"])
        default_losses = self._by_output(default)
        for name, loss in self._by_output(accuracy).items():
            limit = self.threshold
            if limit is None:
                yardstick = min(2 * default_losses.get(name, 0), _FARTHEST_DEFAULT)
                limit = max(yardstick, self.floors.get(name, 0))
            if loss > limit:
                return f"output '{name}' has a {self.metric} loss of {loss:.3g}, over {limit:.3g}"
            # A search pushes precision up to the limit, so other inputs need room to be worse.
            mean, deviation = accuracy.get("spread", {}).get(name, {}).get(self.metric, (0, 0))
            if (reach := mean + self.margin * deviation) > limit:
                return (
                    f"output '{name}' has a {self.metric} loss of {loss:.3g}, and other inputs "
                    f"may reach {reach:.3g}, over {limit:.3g}"
                )
        return None

    def _by_output(self, accuracy: Json) -> dict[str, float]:
        losses = accuracy["losses"].items()
        return {name: metrics[self.metric] for name, metrics in losses if self.metric in metrics}
