"""Settles the shapes and values of a kernel's arguments, from the config and the user's files."""

import math
from collections import Counter
from pathlib import Path
from typing import Required, TypedDict

import numpy as np
import psutil

from routetune.backends.kernel import arrays
from routetune.backends.kernel.description import Argument, by
from routetune.backends.kernel.formulas import Formula
from routetune.errors import ConfigError, nearest
from routetune.files import Json
from routetune.model.shapes import parse_shape
from routetune.model.tensors import Array

_KEYS = {
    "array": {"shape", "file", "fill", "range", "output", "restore"},
    "scalar": {"value"},
    "local": {"local"},
}
_BYTES_AN_ELEMENT = 32  # at most, with the copies that are made of it


class Declared(TypedDict, total=False):
    """An entry of kernel.arguments. Where a number may stand, so may a formula."""

    name: Required[str]
    type: Required[str]
    shape: list[object] | str | int
    file: str
    fill: float | str
    range: list[float | str]
    output: bool
    restore: bool
    value: float | str
    local: float | str


class Arguments:
    """`sizes` holds each named dimension and each scalar."""

    def __init__(self, given: list[Declared], shapes: Json, folder: Path) -> None:
        self._folder = folder
        name, times = Counter(one["name"] for one in given).most_common(1)[0]
        if times > 1:
            raise ConfigError(f"kernel.arguments has '{name}' twice.")
        self._kinds = {one["name"]: _kind(one, shapes) for one in given}
        self._files = {
            one["name"]: arrays.read_array(one["file"], one["type"])
            for one in given
            if "file" in one
        }
        self._shapes = {name: list(array.shape) for name, array in self._files.items()}
        for name, shape in shapes.items():
            self._take_shape(name, shape)
        self.sizes: dict[str, float] = {}
        for one in given:
            self._name_dimensions(one)
        scalars = [one for one in given if "value" in one]
        for one in sorted(scalars, key=lambda one: bool(_formula(one, "value").names)):
            number = _formula(one, "value").number(self.sizes)
            if self.sizes.setdefault(one["name"], number) != number:
                raise ConfigError(
                    f"{_place(one)} is {number}, but the shapes make it {self.sizes[one['name']]}. "
                    "Leave its value out to have it follow them."
                )
        self.listed = [self._argument(one) for one in given]

    def _take_shape(self, name: str, given: object) -> None:
        if name not in self._kinds:
            raise ConfigError(f"shapes: the kernel has no '{name}'. {nearest(name, self._kinds)}")
        if isinstance(given, dict):
            raise ConfigError(f"shapes.{name}: a kernel is tuned for one shape, such as 64x64.")
        shape = parse_shape(name, given)
        if not shape or 0 in shape:
            raise ConfigError(f"shapes.{name} leaves the array empty.")
        if self._shapes.setdefault(name, shape) != shape:
            raise ConfigError(
                f"shapes.{name} is {by(shape)}, but its file has {by(self._shapes[name])}."
            )

    def _name_dimensions(self, one: Declared) -> None:
        for dimension, size in zip(_dims(one), self._shapes.get(one["name"], ()), strict=False):
            if str(dimension).isidentifier():
                self.sizes.setdefault(str(dimension), size)

    def _argument(self, one: Declared) -> Argument:
        name, type_, kind = one["name"], one["type"], self._kinds[one["name"]]
        if kind == "local":
            return Argument(name, kind, type_, local=str(one["local"]))
        if kind == "scalar":
            value = self.sizes.get(name)
            if value is None:
                raise ConfigError(
                    f"{_place(one)} needs a shape or a file if it is an array, "
                    "or a value if it is a scalar."
                )
            return Argument(
                name, kind, type_, value=arrays.fitted(value, type_, _place(one)).item()
            )
        shape = self._shape(one)
        array = self._files[name] if name in self._files else self._filled(one, shape)
        content = arrays.store(self._folder, name, array)
        output, restore = one.get("output", False), one.get("restore", True)
        return Argument(name, kind, type_, shape, content, output, restore)

    def _shape(self, one: Declared) -> list[int]:
        known = self._shapes.get(one["name"])
        declared = [Formula(dim, _place(one, "shape")).size(self.sizes) for dim in _dims(one)]
        if known and declared and known != declared:
            raise ConfigError(
                f"{_place(one, 'shape')} comes to {by(declared)}, but shapes or its file gives "
                f"{by(known)}. Name the dimensions that may vary, as in shape: [height, width]."
            )
        if not (shape := known or declared):
            raise ConfigError(f"{_place(one)} is an array, so it needs a shape or a file.")
        if math.prod(shape) * _BYTES_AN_ELEMENT > psutil.virtual_memory().total:
            raise ConfigError(f"{_place(one)} at {by(shape)} is too large for this machine.")
        return shape

    def _filled(self, one: Declared, shape: list[int]) -> Array:
        type_ = one["type"]
        fill = one.get("fill", 0 if one.get("output") and "range" not in one else "random")
        if fill != "random":
            number = Formula(fill, _place(one, "fill")).number(self.sizes)
            return np.full(shape, arrays.fitted(number, type_, _place(one, "fill")))
        place = _place(one, "range")
        ends = [Formula(end, place).number(self.sizes) for end in one.get("range", ())]
        span = [arrays.fitted(end, type_, place).item() for end in ends]
        if span != sorted(span):
            raise ConfigError(f"{place} needs the lowest value first.")
        return arrays.random_array(one["name"], shape, type_, span)


def _kind(one: Declared, shapes: Json) -> str:
    keys = set(one) | ({"shape"} if one["name"] in shapes else set())
    kinds = [kind for kind, own in _KEYS.items() if keys & own]
    if len(kinds) > 1:
        clashing = [min(keys & _KEYS[kind]) for kind in kinds]
    else:
        clashing = [key for key in ("file", "fill", "range") if one.get(key, "random") != "random"]
    if len(clashing) > 1:
        raise ConfigError(f"{_place(one)} cannot have both {clashing[0]} and {clashing[1]}.")
    return kinds[0] if kinds else "scalar"


def _dims(one: Declared) -> list[object]:
    shape = one.get("shape", [])
    if isinstance(shape, list):
        return shape
    return (
        list(parse_shape(one["name"], shape)) if str(shape).replace("x", "").isdigit() else [shape]
    )


def _formula(one: Declared, key: str) -> Formula:
    return Formula(one.get(key), _place(one, key))


def _place(one: Declared, *keys: str) -> str:
    return ".".join(["kernel.arguments", one["name"], *keys])
