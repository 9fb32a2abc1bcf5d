"""The routes that an expression spans, in trtexec's order."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product

from routetune.errors import ExpressionError, nearest
from routetune.space.expression import Term, parse_terms
from routetune.space.knobs import Knobs, knobs_of, read_database
from routetune.space.route import Route, spell

# The mixed searches begin as `fast` does; what follows depends on the timings.
_ORDERS = ("fast", "full", "mixed", "mixed-fast")


class Space:
    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = tuple(terms)
        self._defaults = {term.name: term.knob.default for term in terms}
        self._fixed = {term.name: term.baseline for term in terms if term.fixed}

    @classmethod
    def parse(cls, expression: str, knob_database_json: str) -> "Space":
        """The space of an expression, over the text that `trtexec --helpBuildRoute` prints."""
        return cls(parse_terms(expression, knobs_of(read_database(knob_database_json))))

    def fixing(self, values: Mapping[str, str], knobs: Knobs) -> "Space":
        """With these values in every route."""
        fixed = {name: Term(knobs[name], (value,), fixed=True) for name, value in values.items()}
        return Space([*({term.name: term for term in self.terms} | fixed).values()])

    def count(self, search: str) -> int:
        """The number of routes in the first round of a search."""
        if _is_full(search):
            return math.prod(len(term.values) for term in self.terms)
        return 1 + len(self._single_changes)

    def route(self, search: str, index: int) -> str:
        """The route at an index, in trtexec's spelling. The others are not enumerated."""
        if not 0 <= index < self.count(search):
            raise IndexError(f"{search} has routes 0 to {self.count(search) - 1}, not {index}")
        if not _is_full(search):
            return self.spell(self.make(self._single_changes[index - 1] if index else {}))
        values = {}
        for term in reversed(self.terms):
            index, digit = divmod(index, len(term.values))
            values[term.name] = term.values[digit]
        return self.spell(self.make(values))

    @cached_property
    def baseline(self) -> Route:
        """The default route: each knob at its default, but for those that the expression fixes."""
        return self.make({})

    def make(self, values: Mapping[str, str]) -> Route:
        """The baseline with these values set."""
        chosen = {**self._fixed, **values}
        return Route.of({name: v for name, v in chosen.items() if v != self._defaults[name]})

    def values(self, route: Route) -> dict[str, str]:
        """The value of every knob of the expression, in its order."""
        return self._defaults | dict(route.changes)

    def spell(self, route: Route) -> str:
        return spell(self.values(route))

    def changes(self, route: Route) -> dict[str, str]:
        """The values that set a route apart from the baseline."""
        return dict(sorted(route.changes - self.baseline.changes))

    def contains(self, route: Route) -> bool:
        return self.baseline.changes <= route.changes <= self._all_changes

    def one_at_a_time(self) -> Iterator[Route]:
        """The order of `fast`: the baseline, then each single change, from the last knob back."""
        yield self.baseline
        yield from map(self.make, self._single_changes)

    def combinations(self, terms: Sequence[Term]) -> Iterator[Route]:
        """The order of `full` over some of the knobs: the last one changes fastest."""
        names = [term.name for term in terms]
        for values in product(*(term.values for term in terms)):
            yield self.make(dict(zip(names, values, strict=True)))

    def full_index(self, route: Route) -> int | None:
        """Where `full` has a route, or None if it takes a value that is not listed."""
        values, index = self.values(route), 0
        for term in self.terms:
            if values[term.name] not in term.values:
                return None
            index = index * len(term.values) + term.values.index(values[term.name])
        return index

    @cached_property
    def _single_changes(self) -> list[dict[str, str]]:
        return [{term.name: value} for term in reversed(self.terms) for value in term.alternatives]

    @cached_property
    def _all_changes(self) -> frozenset[tuple[str, str]]:
        return frozenset((term.name, value) for term in self.terms for value in term.values)


def _is_full(search: str) -> bool:
    if search not in _ORDERS:
        raise ExpressionError(f"'{search}' has no fixed order. {nearest(search, _ORDERS)}")
    return search == "full"
