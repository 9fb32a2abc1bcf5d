"""A kernel with its arguments, ready for either back end, and one way to launch it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from routetune.backends.kernel.formulas import Formula
from routetune.backends.kernel.sizes import AXES, in_three
from routetune.files import Json

LOCAL_NAMES = tuple(f"local_{axis}" for axis in AXES)  # in formulas
LOCAL_KNOBS = tuple(f"-{name}" for name in LOCAL_NAMES)
DEFINE = "-define:"


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str  # array, scalar or local
    type: str  # numpy's name for it
    shape: list[int] = field(default_factory=list)
    content: str = ""  # the digest of an array's first values
    output: bool = False
    restore: bool = True
    value: float = 0
    local: str = ""  # a formula for the elements in each work group's own memory

    @property
    def elements(self) -> Formula:
        return Formula(self.local, f"kernel.arguments.{self.name}.local")


@dataclass(frozen=True)
class Launch:
    defines: dict[str, str]
    global_size: list[int]  # padded to whole work groups
    local_size: list[int] | None  # None leaves it to the driver
    local_elements: dict[str, int]  # by argument


@dataclass(frozen=True)
class Kernel:
    entry: str
    arguments: list[Argument]
    sizes: dict[str, float]  # the named dimensions and the scalars
    global_size: list[str]  # formulas
    local_size: list[int] | None
    guards_bounds: bool
    options: list[str]
    defines: dict[str, list[str]]  # each with its default first
    max_local_size: list[int]

    @classmethod
    def of(cls, details: Json) -> "Kernel":
        typed: Json = {"arguments": [Argument(**one) for one in details["arguments"]]}
        return cls(**details | typed)

    @property
    def extents(self) -> list[Formula]:
        return [Formula(text, "kernel.global_size") for text in self.global_size]

    @property
    def default_local(self) -> tuple[int, int, int]:
        """As in CLTuner's table, zeros stand for the driver's choice."""
        return in_three(self.local_size) if self.local_size else (0, 0, 0)

    def of_kind(self, kind: str) -> list[Argument]:
        return [argument for argument in self.arguments if argument.kind == kind]

    def defines_of(self, route: Mapping[str, str]) -> dict[str, str]:
        return {name: route.get(DEFINE + name, values[0]) for name, values in self.defines.items()}

    def needed(self, defines: Mapping[str, str]) -> list[int]:
        """The global size before any padding."""
        return [extent.size(self._numbers(defines)) for extent in self.extents]

    def launch(self, route: Mapping[str, str]) -> Launch:
        defines = self.defines_of(route)
        needed = self.needed(defines)
        knobs = zip(LOCAL_KNOBS, self.default_local, strict=True)
        chosen = [int(route.get(knob, default)) for knob, default in knobs]
        if not any(chosen):
            return Launch(defines, needed, None, {})
        local = [max(size, 1) for size in chosen]
        numbers = self._numbers(defines) | dict(zip(LOCAL_NAMES, local, strict=True))
        return Launch(
            defines,
            [-(-extent // size) * size for extent, size in zip(needed, local, strict=False)],
            local[: len(needed)],
            {argument.name: argument.elements.size(numbers) for argument in self.of_kind("local")},
        )

    def _numbers(self, defines: Mapping[str, str]) -> dict[str, float]:
        whole = {name: int(text) for name, text in defines.items() if is_whole(text)}
        return self.sizes | whole


def is_whole(text: str) -> bool:
    return re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text) is not None


def by(size: Sequence[int]) -> str:
    return "x".join(map(str, size))
