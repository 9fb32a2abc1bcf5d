"""What crediting needs of whoever builds and times the routes."""

from collections.abc import Sequence
from typing import Protocol

from routetune.measure.hindsight import Changes
from routetune.measure.spread import Spread


class UnusableError(Exception):
    """The route fails, is inaccurate or is ruled out."""


class SpentError(Exception):
    """No more builds may start."""


class Samples(Protocol):
    """A sample is the log of a route's time over the winning engine's. Where builds vary, each is
    of another build. None has had a part in choosing the winner."""

    def taken(self, route: Changes) -> Sequence[float]: ...

    def take(self, route: Changes) -> None:
        """Adds one, or raises UnusableError or SpentError."""

    def same(self, one: Changes, other: Changes) -> bool:
        """Whether the two are known to give one engine."""

    def is_exact(self, route: Changes) -> bool:
        """Whether it is known to give the winning engine, so that every sample would be 0."""

    def spread(self) -> Spread: ...

    def room(self) -> int:
        """How many more builds are allowed."""
