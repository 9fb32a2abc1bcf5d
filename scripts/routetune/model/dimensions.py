"""Sizes that are given by a dimension's name, for every input that has it."""

from collections.abc import Mapping, Sequence

from routetune.model.graph import Port


def names_of(ports: Sequence[Port]) -> list[str]:
    """Exporters write some dimensions as sums, such as `past_sequence_length + 1`."""
    dims = (dim for port in ports for dim in port.dims or () if isinstance(dim, str))
    terms = dict.fromkeys(term for dim in dims for term in _terms(dim))
    return [term for term in terms if term != "?" and not term.isdecimal()]


def size_of(dim: int | str, sizes: Mapping[str, int]) -> int | None:
    terms = _terms(str(dim))
    if all(term.isdecimal() or term in sizes for term in terms):
        return sum(int(term) if term.isdecimal() else sizes[term] for term in terms)
    return None


def _terms(dim: str) -> list[str]:
    return [term.strip() for term in dim.split("+")]
