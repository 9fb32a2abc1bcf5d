from importlib import import_module

import numpy as np
import pytest

from routetune.errors import ConfigError, MachineError, RouteError
from tests import models
from tests.backends.tensorrt.studies import IO_TYPES, SCENES, Study, identity


@pytest.mark.parametrize("name", SCENES)
def test_outputs_are_right_and_all_is_freed(gpu, tmp_path, name):
    study = SCENES[name].study(tmp_path)
    with study.open() as runner:
        study.assert_matches_onnxruntime(runner, tolerance=1e-5)
        assert runner.notes()["cuda_graph"] == ("data-dependent" not in name)
    assert study.backend.memory_in_use() == 0 and not gpu.graphs


@pytest.mark.parametrize("dtype", IO_TYPES)
def test_every_type_goes_in_and_comes_out(gpu, tmp_path, dtype):
    model, sample = identity(dtype)
    with Study(tmp_path, model, values={"x": IO_TYPES[dtype]}).open() as runner:
        np.testing.assert_array_equal(runner.infer(sample)["y"], sample["x"], strict=True)


def test_four_bit_types_are_packed_low_bits_first():
    dtypes = import_module("routetune.backends.tensorrt.dtypes")
    int4 = dtypes.numpy_type("x", "INT4")
    array = np.array([[1, -1, 7]]).astype(int4)
    content = dtypes.to_bytes("x", array, int4)
    assert content.tolist() == [0xF1, 0x07] and dtypes.byte_count((1, 3), int4) == 2
    np.testing.assert_array_equal(dtypes.from_bytes(content, (1, 3), int4), array, strict=True)


def test_int64_that_the_engine_takes_as_int32(gpu, tmp_path):
    gpu.narrows_int64 = True
    model, too_wide = identity("int64")
    with Study(tmp_path, model).open() as runner:
        fitting = np.array([-5, 0, 2**31 - 1])
        np.testing.assert_array_equal(runner.infer({"x": fitting})["y"], fitting, strict=True)
        with pytest.raises(ConfigError, match="takes 'x' as int32"):
            runner.infer(too_wide)


def test_an_input_need_not_be_contiguous(study):
    x = study.samples[0]["x"]
    with study.open() as runner:
        expected = runner.infer({"x": x})["y"]
        np.testing.assert_array_equal(runner.infer({"x": np.asfortranarray(x)})["y"], expected)


def test_an_aliased_output_shares_its_inputs_memory(gpu, study, monkeypatch):
    engine = import_module("tensorrt").ICudaEngine
    monkeypatch.setattr(engine, "get_aliased_input_tensor", lambda _, name: "x")
    with study.open() as runner:
        study.assert_matches_onnxruntime(runner)
        assert len(gpu.memory) == 1


def test_two_runners_keep_apart_and_timing_copies_nothing(gpu, study):
    with study.open() as default, study.open({"-tile": "2"}) as faster:
        default.infer(study.samples[0])
        faster.infer(study.samples[1])
        gpu.history.clear()
        times = [runner.time(10, cold=False) for runner in (default, faster, default)]
        assert times == [10, 8, 10]
        assert not any("copy" in label for label in gpu.history)


def test_an_engine_that_does_not_fit_fails_and_frees_its_memory(gpu, study):
    folder, gpu.total_bytes = study.build(), 1 << 19
    with pytest.raises(RouteError, match="OutOfMemory") as caught:
        study.backend.open(folder)
    assert caught.traceback and study.backend.memory_in_use() == 0


@pytest.mark.parametrize("scene, room", [("static", 100), ("data-dependent", 70)])
def test_tensors_that_do_not_fit_fail_the_route(gpu, tmp_path, scene, room):
    study = SCENES[scene].study(tmp_path)
    with study.open() as runner, pytest.raises(RouteError, match="out of memory"):
        gpu.total_bytes = gpu.used_bytes() + room
        runner.infer(study.samples[0])


def test_a_shape_outside_the_profile_fails_with_tensorrts_reason(study):
    with study.open() as runner, pytest.raises(RouteError, match="outside its profile"):
        runner.infer({"x": np.zeros((3, 32), np.float32)})


@pytest.mark.parametrize("what, blamed", [("faulty_kernels", RouteError), ("lost", MachineError)])
def test_a_failure_while_timing_survives_the_clean_up(gpu, study, what, blamed):
    with pytest.raises(blamed), study.open() as runner:
        runner.infer(study.samples[0])
        runner.time(1, cold=False)
        setattr(gpu, what, True)
        runner.time(1, cold=False)


def test_a_damaged_or_missing_engine(study):
    plan = study.build() / "engine.plan"
    plan.write_bytes(plan.read_bytes()[:-9])
    with pytest.raises(RouteError, match="cut off"):
        study.backend.open(plan.parent)
    plan.unlink()
    with pytest.raises(MachineError, match="missing"):
        study.backend.open(plan.parent)


def test_fingerprints_follow_the_kernels(gpu, tmp_path):
    study = Study(tmp_path, models.cnn())

    def fingerprint(route):
        with study.open(route) as runner:
            runner.infer(study.samples[0])
            return runner.fingerprint()

    assert fingerprint({})
    assert fingerprint({}) == fingerprint({"-builder:aux_streams": "2"})
    assert fingerprint({}) != fingerprint({"-tile": "1"})
