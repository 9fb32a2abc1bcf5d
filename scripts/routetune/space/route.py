"""A value for each knob."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from routetune.files import digest


@dataclass(frozen=True)
class Route:
    """Only the values that differ from the defaults, so that no expression is part of it."""

    changes: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def of(cls, changes: Mapping[str, str]) -> "Route":
        return cls(frozenset(changes.items()))

    @cached_property
    def id(self) -> str:
        return digest(self.as_dict())

    def as_dict(self) -> dict[str, str]:
        return dict(sorted(self.changes))


def spell(values: Mapping[str, str]) -> str:
    """Knob values as trtexec writes them."""
    return " ".join(f"{name}={value}" for name, value in values.items())
