"""Settles each input's shapes from the model, the config and the samples."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from routetune.errors import ConfigError, nearest
from routetune.files import Json
from routetune.model.dimensions import (
    free_names,
    mask_of,
    names_of,
    placeholders,
    size_of,
    sizes_in,
    with_mask_as_sum,
)
from routetune.model.graph import Port
from routetune.model.tensors import Tensors

Shape = list[int]
Profile = dict[str, Shape]
BOUNDS = ("min", "opt", "max")
_MOST_LINES = 4  # beyond which it is shorter to name the dimensions
_MOST_DIMS = 64  # of a numpy array


def parse_shape(name: str, given: Any) -> Shape:
    """From 1x3x224x224, 1,3,224,224 or a list."""
    if isinstance(given, list):
        parts = [str(part).strip() for part in given]
    else:
        text = str(given).strip().strip("[]()").rstrip(", ")
        parts = [part.strip() for part in re.split(r"[xX,\u00d7]", text)] if text else []
    if len(parts) > _MOST_DIMS or not all(re.fullmatch(r"[0-9]{1,12}", part) for part in parts):
        raise ConfigError(f"shapes.{name}: '{given}' is not a shape such as 1x3x224x224.")
    return [int(part) for part in parts]


def written(dims: Sequence[int | str]) -> str:
    return "x".join(map(str, dims)) or "[]"


def check_names(where: str, names: Sequence[str], known: Sequence[str], kind: str) -> None:
    for name in names:
        if name not in known:
            raise ConfigError(f"{where}: the model has no {kind} '{name}'. {nearest(name, known)}")


def resolve(
    ports: Sequence[Port], given: Json, samples: Sequence[Tensors], partly: bool = False
) -> dict[str, Profile]:
    """Each input's least, usual and greatest shape. Samples need not hold every input.

    With `partly`, an input that nothing settles is left out, and is no error.
    """
    sampled = (mask := mask_of(ports)) and any(mask.port.name in sample for sample in samples)
    ports = with_mask_as_sum(ports, [*given, *(() if sampled else _learned(ports, given)["opt"])])
    given = _by_input(ports, given, samples)
    profiles: dict[str, Profile] = {}
    for port in ports:
        seen = [list(sample[port.name].shape) for sample in samples if port.name in sample]
        for shape in seen:
            _check_fits(port, shape, "a sample")
        if port.name in given:
            profiles[port.name] = _given(port, given[port.name], seen)
        elif len(set(map(len, seen))) > 1:
            raise ConfigError(f"The samples give '{port.name}' different numbers of dimensions.")
        elif seen:
            profiles[port.name] = spanning(seen)
    _link([port for port in ports if port.name in profiles], given, samples, profiles)
    sizes = _sizes(ports, profiles)
    for port in (port for port in ports if port.name not in profiles and port.dims is not None):
        found: Any = {b: [size_of(dim, sizes[b]) for dim in port.dims or ()] for b in BOUNDS}
        if None not in found["opt"] and (port.dims or not partly):
            profiles[port.name] = found
    if not partly:
        _check_resolved(ports, profiles)
    return {port.name: profiles[port.name] for port in ports if port.name in profiles}


def _sizes(ports: Sequence[Port], profiles: dict[str, Profile]) -> dict[str, dict[str, int]]:
    """At each bound, by a dimension's name."""
    return {b: sizes_in(ports, {name: p[b] for name, p in profiles.items()}) for b in BOUNDS}


def _learned(ports: Sequence[Port], given: Json) -> dict[str, dict[str, int]]:
    """The sizes that follow from the entries of inputs."""
    return _sizes(ports, {p.name: _parsed(p.name, given[p.name]) for p in ports if p.name in given})


def _by_input(ports: Sequence[Port], given: Json, samples: Sequence[Tensors]) -> Json:
    """Spells out the entries that name a dimension. An input's own entry comes first."""
    inputs = [port.name for port in ports]
    named = [name for name in given if name not in inputs]
    check_names("shapes", named, [*inputs, *names_of(ports)], "input")
    sizes: dict[str, dict[str, int]] = {bound: {} for bound in BOUNDS}
    for name in named:
        for bound, size in _parsed(name, given[name]).items():
            if len(size) != 1:
                raise ConfigError(
                    f"shapes.{name}: a dimension takes one size, or min, opt and max."
                )
            sizes[bound][name] = size[0]
    spelt = {name: shape for name, shape in given.items() if name in inputs}
    learned = _learned(ports, given)
    for port in (p for p in ports if p.name not in given and {*names_of([p])} & {*named}):
        seen = [list(one[port.name].shape) for one in samples if port.name in one]
        known = {b: ({} if seen else learned[b]) | sizes[b] for b in BOUNDS}
        profile = {b: [size_of(dim, known[b]) for dim in port.dims or ()] for b in BOUNDS}
        for bound, shape in spanning(seen).items() if seen else ():
            pairs = zip(profile[bound], shape, strict=False)
            profile[bound] = [theirs if size is None else size for size, theirs in pairs]
        if None in profile["opt"]:
            missing = [name for name in names_of([port]) if name not in known["opt"]]
            raise ConfigError(
                f"shapes: the input '{port.name}' is {written(port.dims or ())}, so give "
                f"{' and '.join(missing) or 'its whole shape'} too."
            )
        spelt[port.name] = profile
    return spelt


def _link(
    ports: Sequence[Port], given: Json, samples: Sequence[Tensors], profiles: dict[str, Profile]
) -> None:
    """A dimension takes a declared one's range if they share a name and every sample's size."""

    def axes(declared: bool) -> Iterator[tuple[str, int, tuple[object, ...]]]:
        for port in (port for port in ports if (port.name in given) == declared):
            for axis, dim in enumerate(port.dims or ()):
                if isinstance(dim, str) and dim != "?":
                    sizes = (one[port.name].shape[axis] for one in samples if port.name in one)
                    yield port.name, axis, (dim, *sizes)

    known = {key: (name, axis) for name, axis, key in axes(declared=True)}
    for name, axis, key in axes(declared=False):
        for bound in BOUNDS if key in known else ():
            profiles[name][bound][axis] = profiles[known[key][0]][bound][known[key][1]]


def _parsed(name: str, given: Any) -> Profile:
    """From one shape, or one for each bound."""
    return {
        bound: parse_shape(name, given[bound] if isinstance(given, dict) else given)
        for bound in BOUNDS
    }


def _given(port: Port, given: Any, seen: Sequence[Shape]) -> Profile:
    profile = _parsed(port.name, given)
    for shape in profile.values():
        _check_fits(port, shape, "shapes")
    if not between(profile["opt"], profile):
        raise ConfigError(f"shapes.{port.name} needs min <= opt <= max in every dimension.")
    for shape in seen:
        if not between(shape, profile):
            span = " to ".join(dict.fromkeys(written(profile[b]) for b in ("min", "max")))
            raise ConfigError(
                f"A sample has '{port.name}' at {written(shape)}, but shapes gives {span}. "
                "Widen that with min, opt and max, or leave it out."
            )
    return profile


def spanning(seen: Sequence[Shape]) -> Profile:
    axes = list(zip(*seen, strict=False))
    return {"min": list(map(min, axes)), "opt": seen[0][: len(axes)], "max": list(map(max, axes))}


def between(shape: Shape, profile: Profile) -> bool:
    low, high = profile["min"], profile["max"]
    return len(low) == len(shape) == len(high) and all(
        least <= size <= most for least, size, most in zip(low, shape, high, strict=True)
    )


def _check_fits(port: Port, shape: Shape, source: str) -> None:
    if port.dims is None:
        return
    if len(shape) != len(port.dims) or any(
        dim != size for dim, size in zip(port.dims, shape, strict=True) if isinstance(dim, int)
    ):
        fixed = " To change a fixed size, export it with that axis dynamic."
        raise ConfigError(
            f"Input '{port.name}' is {written(shape)} in {source}, but the model takes "
            f"{written(port.dims)}.{fixed if len(shape) == len(port.dims) else ''}"
        )


def _check_resolved(inputs: Sequence[Port], profiles: dict[str, Profile]) -> None:
    ports, symbols = [p for p in inputs if p.name not in profiles], _sizes(inputs, profiles)["opt"]
    shapes = placeholders(inputs, {name: profile["opt"] for name, profile in profiles.items()})
    faults, lines = [], []
    for port in ports:
        dims = ("?",) if port.dims is None else port.dims
        unknown = [
            f"{axis} ('{dim}')" if dim != "?" else str(axis)
            for axis, dim in enumerate(dims)
            if size_of(dim, symbols) is None
        ]
        if unknown:
            faults.append(f"dimension {', '.join(unknown)} of input '{port.name}'")
            key = port.name if re.fullmatch(r"[A-Za-z_]\w*", port.name) else json.dumps(port.name)
            lines.append(f"{key}: {written([1] if port.dims is None else shapes[port.name])}")
    named = all(p.dims is not None and "?" not in p.dims for p in ports)
    if len(lines) > _MOST_LINES and named and not symbols:
        faults = [f"the dimensions of {len(lines)} inputs"]
        lines = [f"{json.dumps(name)}: 1" for name in free_names(inputs)]
    if faults:
        raise ConfigError(
            f"The model leaves open {'; '.join(faults)}. Give real `inputs:`, or add this line "
            f"with your sizes in place of each 1:\n    shapes: {{{', '.join(lines)}}}"
        )
