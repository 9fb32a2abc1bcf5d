"""The errors that reach users as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from signal import strsignal


class RoutetuneError(Exception):
    """Something that the user can put right."""


class ConfigError(RoutetuneError, ValueError):
    """A setting, or a file that it names, cannot be used."""


class ExpressionError(ConfigError):
    """An expression, a constraint or a knob database cannot be used."""


class RouteError(RoutetuneError):
    """One route does not build or run. It is recorded, and the search goes on."""


class KilledError(RouteError):
    """The process that built or ran a route was ended by a signal."""

    def __init__(self, signal: int) -> None:
        super().__init__(f"killed by signal {signal} ({strsignal(signal)})")
        self.signal = signal


class MachineError(RoutetuneError):
    """The machine is at fault. The job fails, and nothing is held against its route."""


class InternalError(RoutetuneError):
    """routetune or a plugin is at fault. The job fails, and nothing is held against its route."""

    @classmethod
    def of(cls, error: Exception) -> "InternalError":
        return cls(
            f"An internal error occurred: {error!r}. Nothing is recorded against the route. "
            "Please report it with its traceback, which is in the log."
        )


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name closest to a misspelt one."""
    by_folded = {name.casefold(): name for name in known}
    # Matching is quadratic in length, and no real name is this long.
    matches = get_close_matches(word[:200].casefold(), by_folded, n=1, cutoff=0)
    return f"Did you mean '{by_folded[matches[0]]}'?" if matches else "There are none."
