import math

import pytest

from routetune.backends.kernel.description import LOCAL_KNOBS, Argument, Kernel
from routetune.backends.kernel.device import Limits
from routetune.backends.kernel.sizes import axis_values
from routetune.backends.kernel.space import LaunchSpace
from routetune.errors import ConfigError, RouteError
from routetune.space.constraints import Constraints
from routetune.space.expression import parse_terms
from routetune.space.knobs import default_expression
from routetune.space.space import Space

DEVICE = Limits(256, (256, 256, 256), 1024)
MODES = ("exhaustive", "normal", "rapid")


def space_of(global_size, mode="normal", limits_of=lambda _: DEVICE, device=DEVICE, **keys):
    usual = {"entry": "k", "arguments": [], "sizes": {}, "options": [], "defines": {}}
    usual |= {"local_size": None, "guards_bounds": True, "max_local_size": []}
    kernel = Kernel(**usual | keys, global_size=list(map(str, global_size)))
    return LaunchSpace(kernel, mode, device, limits_of)


def routes(launches, more=()):
    """What `full` would try, in its order."""
    knobs = {knob.name: knob for knob in launches.knobs}
    space = Space(parse_terms(default_expression(knobs, lossy=False), knobs))
    allows = Constraints([*launches.conditions, *more], knobs, space)
    listed = map(space.values, space.combinations(space.terms))
    return space, allows, [values for values in listed if allows(values)]


def pairs(launches, define):
    return {(r[f"-define:{define}"], int(r["-local_x"])) for r in routes(launches)[2]}


@pytest.mark.parametrize(
    ("global_size", "listed", "timed"),
    [
        ((12, 6, 1), (72, 35, 6), (71, 34, 5)),
        ((56, 56, 16), (28_672, 450, 12), (2_847, 230, 11)),
        ((56, 56, 64), (57_344, 858, 12), (3_301, 350, 11)),
    ],
)
def test_the_counts_are_cltuners(global_size, listed, timed):
    assert tuple(math.prod(map(len, axis_values(mode, global_size))) for mode in MODES) == listed
    sizes = [list(space_of(global_size, mode).sizes()) for mode in MODES]
    assert tuple(map(len, sizes)) == timed
    assert sizes[0][:2] == [(2, 1, 1), (3, 1, 1)]
    assert sizes[2][:5] == [(2, 1, 1), (8, 1, 1), (1, 2, 1), (2, 2, 1), (8, 2, 1)]


def test_the_normal_axes_are_cltuners():
    assert axis_values("normal", (12, 6, 1)) == [[1, 2, 3, 4, 6, 8, 12], [1, 2, 3, 4, 6], [1]]
    x = [1, 2, 4, 7, 8, 14, 16, 28, 32, 56]
    assert axis_values("normal", (56, 56, 16)) == [x, x[:-1], [1, 2, 4, 8, 16]]
    x = sorted([*x, 5, 11, 55])
    assert axis_values("normal", (56, 56, 64)) == [x, x[:-2], [1, 2, 4, 8, 16, 32]]


def test_full_has_cltuners_indices():
    space, _, tried = routes(space_of((12, 6, 1)))
    assert [space.route("full", n) for n in (6, 7)] == [
        "-local_y=1 -local_x=12",
        "-local_y=2 -local_x=1",
    ]
    assert len(tried) == 34


def test_the_caps_can_be_raised_but_not_past_the_device():
    assert axis_values("rapid", (4096,), [1024])[0] == [1, 2, 8, 32, 128, 512]
    assert max(space_of([4096], max_local_size=[1024]).sizes()) == (256, 1, 1)


def test_without_a_guard_only_divisors_are_left():
    launches = space_of((12, 6), "exhaustive", guards_bounds=False)
    assert {size[0] for size in launches.sizes()} == {1, 2, 3, 4, 6, 12}
    assert "24 local sizes, of which 23 can be tried" in launches.notes()[0]


def test_sizes_follow_the_global_size_of_each_define():
    keys = {"defines": {"EACH": ["1", "4"]}, "sizes": {"n": 24}}
    even = pairs(space_of(["n // EACH"], guards_bounds=False, **keys), "EACH")
    assert even == {("1", x) for x in (2, 3, 4, 6, 8, 12, 24)} | {("4", x) for x in (2, 3, 6)}
    assert max(x for each, x in pairs(space_of(["n // EACH"], **keys), "EACH") if each == "4") == 6


def test_each_compiled_kernel_has_limits_of_its_own():
    def limits_of(defines):
        if defines["T"] == "broken":
            raise RouteError("no such type")
        return Limits(4, DEVICE.local_size, 1024) if defines["T"] == "double" else DEVICE

    launches = space_of([8], limits_of=limits_of, defines={"T": ["float", "double", "broken"]})
    assert pairs(launches, "T") == {("float", x) for x in (2, 4, 8)} | {
        ("double", x) for x in (2, 4)
    }
    assert "T=broken is left out" in launches.notes()[-1]


def test_many_defines_are_not_all_compiled_first():
    compiled = []
    defines = {name: ["1", "2"] for name in "ABCDEF"}
    launches = space_of([8], limits_of=lambda d: compiled.append(d) or DEVICE, defines=defines)
    assert (len(compiled), len(routes(launches)[2])) == (1, 64 * 3)


def test_local_memory_and_the_grid_rule_sizes_out():
    tile = Argument("tile", "local", "float64", local="8 * local_x")
    assert max(space_of([64], arguments=[tile], local_size=[2]).sizes()) == (16, 1, 1)
    grid = Limits(256, DEVICE.local_size, 0, groups=(8, 8, 8))
    assert min(space_of([64], limits_of=lambda _: grid, local_size=[16]).sizes()) == (8, 1, 1)


def test_an_unset_axis_is_an_alias_that_can_be_ruled_out():
    launches = space_of((8, 8))
    half_set = dict(zip(LOCAL_KNOBS, "400", strict=True))
    assert routes(launches)[1](half_set)
    allows = routes(launches, launches.without_aliases())[1]
    assert allows({}) and allows(half_set | {"-local_y": "1"}) and not allows(half_set)


@pytest.mark.parametrize(
    ("global_size", "keys", "message"),
    [
        ([64], {"local_size": [512]}, "512, has over 256 threads"),
        ([64], {"local_size": [48], "guards_bounds": False}, "48, does not divide"),
        ([67], {"guards_bounds": False}, "nothing to tune.*guards_bounds"),
    ],
)
def test_an_impossible_study_is_refused(global_size, keys, message):
    with pytest.raises(ConfigError, match=message):
        space_of(global_size, **keys)
