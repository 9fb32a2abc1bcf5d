"""The doubles have no name that the real libraries lack."""

import enum
import inspect
import json
from importlib import import_module

import pytest

from tests.doubles.swap import doubles


def public(thing):
    return [name for name in vars(thing) if not name.startswith("_")]


def own(module):
    """What a double defines, without what it imports."""
    things = {name: getattr(module, name) for name in public(module)}
    return {
        name: thing
        for name, thing in things.items()
        if isinstance(thing, int) or getattr(thing, "__module__", None) == module.__name__
    }


def test_tensorrt(data):
    real = json.loads((data / "tensorrt" / "api-names-11.4.json").read_text())
    with doubles():
        trt = import_module("tensorrt")
        for name in public(trt):
            thing = getattr(trt, name)
            assert name in real
            if isinstance(thing, enum.EnumType):
                assert {m.name: m.value for m in thing}.items() <= real[name]["enum"].items()
            elif inspect.isclass(thing):
                assert set(public(thing)) <= set(real[name]["attrs"]), name


def test_every_real_type_has_an_array_type(data):
    real = json.loads((data / "tensorrt" / "api-names-11.4.json").read_text())
    numpy_type = import_module("routetune.backends.tensorrt.dtypes").numpy_type
    assert len({numpy_type("x", name) for name in real["DataType"]["enum"]}) == 12


@pytest.mark.parametrize("name", ["cuda.bindings.driver", "pynvml"])
def test_installed_packages(name):
    real = pytest.importorskip(name)
    with doubles():
        double = import_module(name)
    assert double is not real
    for member, thing in own(double).items():
        theirs = getattr(real, member)
        if isinstance(thing, int):
            assert thing == theirs
        elif isinstance(thing, enum.EnumType):
            assert all(getattr(theirs, value.name) == value.value for value in thing)
        elif inspect.isfunction(thing):
            assert [*inspect.signature(thing).parameters] == [*inspect.signature(theirs).parameters]


def test_the_clock_reasons_are_nvmls():
    nvml = pytest.importorskip("pynvml")
    watch = import_module("routetune.backends.gpu.watch")

    def bits(*names):
        return sum(getattr(nvml, f"nvmlClocksEventReason{name}") for name in names)

    assert bits("SwPowerCap", "SwThermalSlowdown") == watch._GOVERNED
    assert bits("HwSlowdown", "HwThermalSlowdown", "HwPowerBrakeSlowdown") == watch._BRAKED


def test_the_doubles_refuse_misuse():
    with doubles():
        trt, cuda = import_module("tensorrt"), import_module("pycuda.driver")
        with pytest.raises(AssertionError, match="no CUDA context"):
            cuda.mem_alloc(1)
        with pytest.raises(AttributeError):
            trt.IBuilderConfig().optimization_level = 5
        with pytest.raises(TypeError):
            trt.IBuilderConfig().tiling_optimization_level = 1
