"""Sizes that are given by a dimension's name, for every input that has it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from routetune.model.graph import Port


class Mask(NamedTuple):
    """A decoder's attention mask, which is as long as its past and its new tokens together."""

    port: Port
    cache: Port  # its last dimension but one is the past
    tokens: Port

    @property
    def terms(self) -> list[int | str]:
        return [(self.cache.dims or ())[-2], (self.tokens.dims or ())[1]]


def names_of(ports: Sequence[Port]) -> list[str]:
    """Exporters write some dimensions as sums, such as `past_sequence_length + 1`."""
    dims = (dim for port in ports for dim in port.dims or () if isinstance(dim, str))
    terms = dict.fromkeys(term for dim in dims for term in _terms(dim))
    return [term for term in terms if term != "?" and not term.isdecimal()]


def size_of(dim: int | str, sizes: Mapping[str, int]) -> int | None:
    terms = [str(dim)] if dim in sizes else _terms(str(dim))
    if all(term.isdecimal() or term in sizes for term in terms):
        return sum(int(term) if term.isdecimal() else sizes[term] for term in terms)
    return None


def sizes_in(ports: Sequence[Port], shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """What the shapes of some inputs say of the dimensions that have names."""
    pairs = (zip(port.dims or (), shapes.get(port.name, ()), strict=False) for port in ports)
    return {dim: n for pair in pairs for dim, n in pair if isinstance(dim, str) and dim != "?"}


def mask_of(ports: Sequence[Port]) -> Mask | None:
    """By the names of Hugging Face's and ONNX Runtime's exports."""
    ranks = {port.name: len(port.dims or ()) for port in ports}
    pasts = [port for port in ports if port.name.startswith("past") and ranks[port.name] >= 3]
    # The encoder's keys have no past, and some models store their keys transposed.
    own = sorted((p for p in pasts if "encoder" not in p.name), key=lambda p: p.name[-3:] == "key")
    rows = {port.name: port for port in ports if ranks[port.name] in (2, 3)}
    prefix = "decoder_" if len(own) < len(pasts) else ""
    names = (f"{prefix}input_ids", "input_ids", f"{prefix}inputs_embeds")
    tokens = next((rows[name] for name in names if name in rows), None)
    mask = rows.get(f"{prefix}attention_mask")
    if not (own and tokens and mask and mask.dims and len(mask.dims) == 2):
        return None
    return Mask(mask, own[0], tokens) if isinstance(mask.dims[1], str) else None


def with_mask_as_sum(ports: Sequence[Port], sized: Collection[str]) -> list[Port]:
    """Exporters give the mask's length a name of its own, or write `past + 1` whatever the tokens.

    It becomes the sum if `sized` has the names of both terms, and no name that only the mask has.
    """
    mask = mask_of(ports)
    if mask is None or not all(isinstance(term, int) or term in sized for term in mask.terms):
        return list(ports)
    others = _beside_mask(ports)
    if any(name in sized and name not in others for name in names_of([mask.port])):
        return list(ports)
    dims = ((mask.port.dims or ())[0], " + ".join(map(str, mask.terms)))
    return [replace(port, dims=dims) if port is mask.port else port for port in ports]


def free_names(ports: Sequence[Port]) -> list[str]:
    """Of the dimensions that follow from no others."""
    return names_of(with_mask_as_sum(ports, _beside_mask(ports)))


def placeholders(ports: Sequence[Port], known: Mapping[str, Sequence[int]]) -> dict[str, list[int]]:
    """Shapes that fit together, with 1 for each size that is still open."""
    sizes = sizes_in(ports, known)
    ones = dict.fromkeys([*names_of(ports), "?"], 1) | sizes
    shapes = {
        port.name: list(known.get(port.name) or [size_of(d, ones) or 0 for d in port.dims or ()])
        for port in ports
    }
    if not (mask := mask_of(ports)):
        return shapes
    length, tokens = shapes[mask.port.name], shapes[mask.tokens.name][1]
    if mask.port.name not in known:
        length[1] = shapes[mask.cache.name][-2] + tokens
    elif size_of(mask.terms[0], sizes) is None:
        for port in (p for p in ports if p.dims == mask.cache.dims and p.name not in known):
            shapes[port.name][-2] = max(length[1] - tokens, 0)
    return shapes


def _beside_mask(ports: Sequence[Port]) -> list[str]:
    mask = mask_of(ports)
    return names_of([port for port in ports if not mask or port is not mask.port])


def _terms(dim: str) -> list[str]:
    return [term.strip() for term in dim.split("+")]
