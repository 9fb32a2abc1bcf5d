"""A kernel's knobs, and the conditions that rule launches out without a trial."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import product

from routetune.backends.kernel.description import DEFINE, LOCAL_KNOBS, LOCAL_NAMES, Kernel, by
from routetune.backends.kernel.device import Limits
from routetune.backends.kernel.sizes import AXES, axis_values, in_three
from routetune.errors import ConfigError, RouteError
from routetune.model.tensors import dtype_named
from routetune.space.constraints import Constraints
from routetune.space.knobs import Knob
from routetune.space.space import Space

Defines = dict[str, str]
_MOST_COMPILED = 32  # sets of defines, before any trial
_MOST_COUNTED = 70_000  # Arm's largest space has 65,536 sizes
_SIZES = [f"max({knob}, 1)" for knob in LOCAL_KNOBS]  # 0 beside a set axis means 1
_THREADS = " * ".join(_SIZES)


class LaunchSpace:
    """`limits_of` compiles the kernel with some defines, and raises RouteError if it cannot."""

    def __init__(
        self, kernel: Kernel, mode: str, device: Limits, limits_of: Callable[[Defines], Limits]
    ) -> None:
        self._kernel, self._mode = kernel, mode
        self._texts: dict[str, object] = {
            **kernel.sizes,
            **{name: DEFINE + name for name in kernel.defines},
            **dict(zip(LOCAL_NAMES, _SIZES, strict=True)),
        }
        self._extents = [extent.written(self._texts) for extent in kernel.extents]
        sizing = {name for extent in kernel.extents for name in extent.names}
        self._globals = [kernel.needed(defines) for defines in self._variants(sizing)]
        self._values = self._axis_values(device)
        self.knobs = self._knobs()
        self._remarks: list[str] = []
        # Each condition, with what is wrong with a size that breaks it.
        self.conditions = dict(self._of_global_size()) | dict(self._of_limits(device, limits_of))
        self._constraints = Constraints(
            list(self.conditions), {knob.name: knob for knob in self.knobs}, Space(())
        )
        if broken := self._constraints.broken({}):
            size = by(kernel.local_size) if kernel.local_size else "the driver's choice"
            raise ConfigError(
                f"The default local size, {size}, {self.conditions[broken]}. "
                "Set kernel.local_size to one that the kernel can take."
            )
        if all(len(knob.values or ()) < 2 for knob in self.knobs):
            raise ConfigError(
                f"There is nothing to tune: launch: {mode} gives a global size of "
                f"{by(self._globals[0])} one local size, and no define varies.{self._hint}"
            )

    def sizes(self) -> Iterator[tuple[int, int, int]]:
        """Those that the default defines can take, in CLTuner's order: x changes fastest."""
        for z, y, x in product(*reversed(self._values)):
            if self._constraints(dict(zip(LOCAL_KNOBS, map(str, (x, y, z)), strict=True))):
                yield x, y, z

    def without_aliases(self) -> list[str]:
        """Rules out 8x0, which is 8x1 again. A search that moves one knob at a time needs it."""
        axes = zip(LOCAL_KNOBS, self._values, strict=True)
        swept = [knob for knob, values in axes if len(values) > 1]
        if self._kernel.local_size or len(swept) < 2:
            return []
        return [f"min({', '.join(swept)}) > 0 or max({', '.join(swept)}) == 0"]

    def notes(self) -> list[str]:
        kernel, listed = self._kernel, math.prod(map(len, self._values))
        axes = "; ".join(f"{a} {_listing(v)}" for a, v in zip(AXES, self._values, strict=True))
        extents = " or ".join(dict.fromkeys(map(by, self._globals)))
        count = f"{listed:,} local sizes"
        if listed <= _MOST_COUNTED:
            count += f", of which {sum(1 for _ in self.sizes()):,} can be tried"
        default = by(kernel.local_size) if kernel.local_size else "the driver's choice"
        rest = "is padded" if kernel.guards_bounds else "is left out"
        varied = [f"{name} {', '.join(v)}" for name, v in kernel.defines.items() if len(v) > 1]
        return [
            f"launch: {self._mode} over a global size of {extents} gives {count}: {axes}.",
            f"the default is {default}. A size that does not divide the global size {rest}.",
            *([f"the defines are {'; '.join(varied)}."] if varied else []),
            *self._remarks,
        ]

    @property
    def _hint(self) -> str:
        hint = " Set kernel.guards_bounds if the kernel allows a padded launch."
        return "" if self._kernel.guards_bounds else hint

    def _variants(self, names: Iterable[str]) -> Iterator[Defines]:
        """Each way to set these defines, with the others at their defaults."""
        defines = self._kernel.defines
        lists = (values if name in names else values[:1] for name, values in defines.items())
        return (dict(zip(defines, values, strict=True)) for values in product(*lists))

    def _axis_values(self, device: Limits) -> list[list[int]]:
        kernel = self._kernel
        found: list[set[int]] = [set(), set(), set()]
        for needed in set(map(in_three, self._globals)):
            for axis, values in enumerate(axis_values(self._mode, needed, kernel.max_local_size)):
                fitting = (v for v in values if kernel.guards_bounds or needed[axis] % v == 0)
                found[axis].update(v for v in fitting if v <= device.local_size[axis])
        return list(map(sorted, found))

    def _knobs(self) -> list[Knob]:
        kernel = self._kernel
        defines = [
            Knob(DEFINE + name, values[0], tuple(values), f"The macro {name}")
            for name, values in kernel.defines.items()
        ]
        axes = zip(LOCAL_KNOBS, kernel.default_local, self._values, AXES, strict=True)
        local = [
            Knob(knob, str(default), _with_default(values, default), f"The local size along {axis}")
            for knob, default, values, axis in axes
        ]
        return [*defines, *reversed(local)]  # `full` changes its last knob fastest

    def _of_global_size(self) -> Iterator[tuple[str, str]]:
        kernel = self._kernel
        default = " and ".join(
            f"{knob} == {size}"
            for knob, size in zip(LOCAL_KNOBS, kernel.default_local, strict=True)
        )
        yield f"{_THREADS} > 1 or ({default})", "is a single thread"
        for extent, size, usual in zip(self._extents, _SIZES, kernel.default_local, strict=False):
            if not kernel.guards_bounds:
                uneven = "does not divide the global size, and kernel.guards_bounds is not set"
                yield f"{extent} % {size} == 0", uneven
            elif len(self._globals) > 1:
                yield f"{size} <= {extent} or {size} == {usual}", "exceeds the global size"

    def _of_limits(
        self, device: Limits, limits_of: Callable[[Defines], Limits]
    ) -> Iterator[tuple[str, str]]:
        kernel = self._kernel
        try:
            usual = limits_of(kernel.defines_of({}))
        except RouteError as error:
            raise ConfigError(str(error)) from error
        if math.prod(map(len, kernel.defines.values())) > _MOST_COMPILED:
            self._remarks.append(
                f"with over {_MOST_COMPILED} sets of defines, each is compiled only when it is "
                "tried, and a size that it cannot take is a failed trial."
            )
            yield from self._within(device)
            groups: dict[Limits | None, list[str]] = {usual: [_is(kernel.defines_of({}))]}
        else:
            groups = self._compiled(limits_of)
            if list(groups) == [usual]:
                yield from self._within(usual)
                return
        for limits, variants in groups.items():
            other = f"not ({' or '.join(variants)})"
            if limits is None:
                yield other, "does not compile"
            else:
                yield from ((f"{other} or {text}", why) for text, why in self._within(limits))

    def _compiled(self, limits_of: Callable[[Defines], Limits]) -> dict[Limits | None, list[str]]:
        groups = defaultdict[Limits | None, list[str]](list)
        for defines in self._variants(self._kernel.defines):
            try:
                groups[limits_of(defines)].append(_is(defines))
            except RouteError as error:
                groups[None].append(_is(defines))
                spelt = " ".join(f"{name}={value}" for name, value in defines.items())
                print(f"With {spelt}: {error}")
                self._remarks.append(f"{spelt} is left out, since it does not compile.")
        return groups

    def _within(self, limits: Limits) -> Iterator[tuple[str, str]]:
        yield f"{_THREADS} <= {limits.threads}", f"has over {limits.threads} threads"
        for size, most, usual in zip(
            _SIZES, limits.local_size, self._kernel.default_local, strict=True
        ):
            if usual > most:  # the other values were never listed
                yield f"{size} <= {most}", f"exceeds the device's {by(limits.local_size)}"
        for size, extent, most in zip(_SIZES, self._extents, limits.groups, strict=False):
            yield f"{extent} <= {size} * {most}", f"needs over {most} groups along an axis"
        if limits.required:
            equal = (f"{k} + 0 == {n}" for k, n in zip(LOCAL_KNOBS, limits.required, strict=True))
            yield f"({' and '.join(equal)})", f"is not the {by(limits.required)} of the source"
        if taken := [
            f"{one.elements.written(self._texts)} * {dtype_named(one.type).itemsize}"
            for one in self._kernel.of_kind("local")
        ]:
            most = limits.local_bytes
            yield f"{' + '.join(taken)} <= {most}", f"needs over {most} bytes of local memory"


def _is(defines: Defines) -> str:
    return " and ".join(f"{DEFINE}{name} == '{value}'" for name, value in defines.items())


def _with_default(values: list[int], default: int) -> tuple[str, ...]:
    """The user's size is listed, so that each of its axes can be combined with other values."""
    return tuple(map(str, sorted({*values, default} - {0})))


def _listing(values: list[int]) -> str:
    whole_range = len(values) > 4 and values[-1] == len(values)
    return f"1 to {values[-1]}" if whole_range else ", ".join(map(str, values))
