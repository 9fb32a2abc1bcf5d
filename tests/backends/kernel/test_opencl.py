"""Real kernels, on a real OpenCL device."""

import numpy as np
import pytest

from routetune.errors import ConfigError, RouteError
from routetune.measure.tolerance import Tolerance
from tests.kernels import QUICK, N, Study, X, over_x


def loss(outcome):
    assert outcome.accuracy["fault"] is None
    return outcome.accuracy["losses"]["x"]["relative"]


@pytest.mark.parametrize("mode", ["warm", "cold", "batch"])
def test_what_a_kernel_overwrites_is_restored_before_every_launch(tmp_path, mode):
    count = {"name": "count", "type": "int32", "shape": [1], "fill": 0, "restore": False}
    spare = {"name": "spare", "type": "int32", "shape": ["n"], "fill": 0}
    kernel = over_x(
        tmp_path,
        "x[i] += 1 + spare[i]++; if (!i) count[0]++;",
        "__global float *x, __global int *spare, __global int *count, int n",
        arguments=[X, spare, count, N],
    )
    study = Study(tmp_path, kernel, timing=QUICK | {"mode": mode})
    assert loss(study.trial()) == loss(study.trial(local_x=8)) == 0
    held = study.backend._arrays
    assert held.device.download(held.memory["count"], 4).view(np.int32) > 2
    assert set(held.device.download(held.memory["x"], 256).view(np.float32)) == {1}


def test_sizes_share_one_compiled_program_and_defines_do_not(tmp_path):
    study = Study(tmp_path, over_x(tmp_path, "x[i] = V;", defines={"V": [1, 2]}))
    assert [loss(study.trial(**route)) for route in ({}, {"local_x": 2}, {"local_x": 4})] == [0] * 3
    assert len(study.backend._programs) == 1
    assert loss(study.trial(define__V=2)) == 1
    assert (study.engine / "kernel.cl").read_text().startswith("#define V 2\n")


def test_a_fixed_size_is_checked_against_the_kernels_own_default(tmp_path):
    assert loss(Study(tmp_path, over_x(tmp_path, "x[i] = size;")).trial(local_x=8)) == 0.5


def test_one_wrong_value_among_many_shows(tmp_path):
    body = "x[i] = size == 8 && i == 5 ? 1.01f : 1;"
    study = Study(tmp_path, over_x(tmp_path, body, arguments=[X, N | {"value": 1 << 20}]))
    study.trial()
    accuracy, tolerance = (
        study.trial(local_x=8).accuracy,
        Tolerance("l0", None, study.set_up().floors),
    )
    assert "[5] (1.01 for 1)" in tolerance.breach(accuracy, {"losses": {}})


def test_a_guard_that_is_claimed_but_missing_is_caught(tmp_path):
    study = Study(tmp_path, over_x(tmp_path, "x[i] = 1;", guards_bounds=True))
    study.trial()
    with pytest.raises(RouteError, match="writes past the end of 'x'"):
        study.trial(local_x=7)


def test_local_memory_follows_the_local_size(tmp_path):
    kernel = over_x(
        tmp_path,
        "int l = get_local_id(0); tile[size - 1 - l] = i; barrier(CLK_LOCAL_MEM_FENCE);"
        "x[i] = tile[size - 1 - l] * scale;",
        "__global float *x, __local float *tile, int n, double scale",
        arguments=[
            X,
            {"name": "tile", "type": "float32", "local": "local_x"},
            N,
            {"name": "scale", "type": "float64", "value": "5e-1"},
        ],
    )
    study = Study(tmp_path, kernel)
    assert loss(study.trial()) == loss(study.trial(local_x=64)) == 0
    with study.backend.open(study.engine) as runner:
        np.testing.assert_array_equal(runner.infer({})["x"], np.arange(64) / 2)


def test_headers_are_part_of_the_program_and_of_its_identity(tmp_path):
    (tmp_path / "far away").mkdir()
    header = tmp_path / "far away/value.h"
    header.write_text("#pragma once\nfloat value = 1; /* a comment */")
    body = '#include "value.h"\n/*\n#include "value.h"\n*/\n#include <value.h>\nx[i] = value;'
    kernel = over_x(tmp_path, body, include_dirs=[str(header.parent)])
    study = Study(tmp_path, kernel)
    assert loss(study.trial()) == 0
    header.write_text("\nfloat value = oops;")
    changed = Study(tmp_path, kernel)
    assert changed.workload.identity != study.workload.identity
    with pytest.raises(ConfigError, match=r"value\.h:2:.*oops"):
        changed.set_up()


def test_a_size_that_the_source_requires_is_the_only_one(tmp_path):
    kernel = over_x(tmp_path, "x[i] = 1;", local_size=[8])
    source = tmp_path / kernel["source"]
    source.write_text("__attribute__((reqd_work_group_size(8, 1, 1))) " + source.read_text())
    assert "of which 1 can be tried" in Study(tmp_path, kernel).set_up().notes[1]


@pytest.mark.parametrize(
    ("body", "keys", "message"),
    [
        ("x[i] = 1;", {"entry": "wrok"}, "no kernel 'wrok'. Did you mean 'work'"),
        ("x[i] = 1;", {"arguments": [X, N, N | {"name": "m"}]}, "takes 2 arguments"),
        ("x[i] = 1;", {"arguments": [N, X]}, r"Argument 1 of work is float\* \(array\)"),
        ("x[i] = 1;", {"arguments": [X, N | {"type": "float32"}]}, "Argument 2 of work is int"),
        ("x[i] = 1;", {"device": "abacus"}, "no device has 'abacus'"),
        ("x[i] = 0;", {}, "changes none of its outputs"),
        ("x[i] = NAN;", {}, "'x' is all NaN"),
    ],
)
def test_a_kernel_that_does_not_fit_its_description_is_refused(tmp_path, body, keys, message):
    study = Study(tmp_path, over_x(tmp_path, body, **keys))
    with pytest.raises(ConfigError, match=message):
        study.set_up()
        study.trial()
