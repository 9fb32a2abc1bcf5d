"""The local sizes worth trying along each axis, by the rules of Arm's CLTuner."""

from collections.abc import Sequence

AXES = "xyz"
_CAPS = {"exhaustive": (64, 32, 32), "normal": (64, 32, 32), "rapid": (8, 4, 4)}
_DEEP = 16  # with more planes than this, x and y may also leave a remainder of 1


def axis_values(mode: str, global_size: Sequence[int], caps: Sequence[int] = ()) -> list[list[int]]:
    """Ascending values for x, y and z. `caps` replace the mode's own, from x on."""
    extents = in_three(global_size)
    limits = map(min, extents, [*caps, *_CAPS[mode][len(caps) :]])
    remainders = (1, 1, 0) if extents[2] > _DEEP else (0, 0, 0)
    return [
        [size for size in range(1, limit + 1) if _wanted(mode, size, extent % size <= remainder)]
        for extent, limit, remainder in zip(extents, limits, remainders, strict=True)
    ]


def _wanted(mode: str, size: int, fits: bool) -> bool:
    power_of_two = size.bit_count() == 1
    if mode == "rapid":
        return size == 1 or (power_of_two and size.bit_length() % 2 == 0)  # 2, 8, 32, ...
    return mode == "exhaustive" or power_of_two or fits


def in_three(size: Sequence[int]) -> tuple[int, int, int]:
    x, y, z = (*size, 1, 1)[:3]
    return x, y, z
