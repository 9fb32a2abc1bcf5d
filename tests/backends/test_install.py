"""Which of NVIDIA's packages each machine gets."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from routetune import requirements
from routetune.backends.install import __main__ as installer
from routetune.backends.install import machine, plan, pycuda
from routetune.backends.install.machine import Machine
from routetune.backends.install.wheels import WHEELS
from routetune.errors import MachineError

NEW = Machine("x86_64", 580, (9, 0), glibc=(2, 35), python=(3, 12))
OLD, ARM = replace(NEW, driver=550), replace(NEW, processor="aarch64")
SHARED = {"pycuda": "2025.1", "nvidia-ml-py": "13.0"}
CUDA_13 = SHARED | {"cuda-bindings": "13.0"}
CUDA_13 |= dict.fromkeys(["tensorrt", "tensorrt-cu13", "tensorrt-cu13-libs"], "11.4")
CUDA_12 = SHARED | {"cuda-bindings": "12.9", "tensorrt-cu12": "10.13.0.35"}


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    packages = {}
    for module in (requirements, plan):
        monkeypatch.setattr(module, "installed_version", packages.get)
    monkeypatch.setattr(plan, "find_spec", packages.get)
    return packages


@pytest.mark.parametrize(
    ("backend", "machine", "chosen", "caveat"),
    [
        ("tensorrt", NEW, "tensorrt-cu13>=10.3", ""),
        ("tensorrt", OLD, "tensorrt-cu12>=10.3", ""),
        ("tensorrt", ARM, "tensorrt-cu13>=10.3", ""),
        ("tensorrt", replace(ARM, driver=570), "tensorrt-cu12==10.13.0.35", "driver 580"),
        ("tensorrt", replace(ARM, glibc=(2, 34)), "tensorrt-cu12==10.13.0.35", "glibc 2.35"),
        ("tensorrt", replace(NEW, capability=(7, 0)), "tensorrt-cu12==10.4.0", "capability 7.5"),
        ("tensorrt-rtx", NEW, "tensorrt-rtx-cu13>=1.4", ""),
        ("tensorrt-rtx", OLD, "tensorrt-rtx-cu12>=1.4", ""),
    ],
)
def test_each_machine_gets_wheels_that_work(backend, machine, chosen, caveat):
    made = plan.plan_for(backend, machine)
    assert str(made.add[0]) == chosen
    assert caveat in made.caveat and bool(caveat) == bool(made.caveat)
    (bindings,) = (one for one in made.add if one.name == "cuda-bindings")
    assert bindings.specifier.contains("13.0") == ("cu13" in chosen)


@pytest.mark.parametrize(
    ("backend", "machine", "cause"),
    [
        ("tensorrt", replace(NEW, driver=470), "needs driver 535 or later, not 470.$"),
        ("tensorrt", replace(NEW, capability=(6, 1)), "capability 7.0 or more, not 6.1"),
        ("tensorrt", replace(NEW, python=(3, 15)), "or earlier, not 3.15"),
        ("tensorrt", replace(ARM, driver=570, python=(3, 14)), "Python 3.13 or earlier"),
        ("tensorrt", replace(NEW, processor="ppc64le"), "ppc64le"),
        ("tensorrt", replace(ARM, jetson=True), "JetPack"),
        ("tensorrt-rtx", replace(ARM, driver=570), "driver 580"),
    ],
)
def test_a_machine_on_which_none_works_is_told_why(backend, machine, cause):
    with pytest.raises(MachineError, match=cause):
        plan.plan_for(backend, machine)


@pytest.mark.parametrize(
    ("machine", "packages", "expected"),
    [
        (NEW, CUDA_13, ""),
        (NEW, CUDA_12, ""),
        (replace(ARM, driver=570), CUDA_12, ""),
        (replace(ARM, jetson=True), SHARED | {"tensorrt": "10.3", "cuda-bindings": "12.9"}, ""),
        (ARM, CUDA_12, "removes tensorrt-cu12 and installs tensorrt-cu13>=10.3"),
        (
            OLD,
            CUDA_13,
            "removes tensorrt tensorrt-cu13 tensorrt-cu13-libs "
            "and installs tensorrt-cu12>=10.3 cuda-bindings<13,>=12.8",
        ),
    ],
)
def test_an_install_is_replaced_only_by_a_better_one(installed, machine, packages, expected):
    installed.update(packages)
    assert str(plan.plan_for("tensorrt", machine)) == expected


@pytest.mark.parametrize("wheels", WHEELS, ids=lambda one: f"{one.package}-{one.processor}")
def test_the_extras_agree_with_the_table(wheels, monkeypatch):
    monkeypatch.setattr("packaging.markers.default_environment", _environment(wheels.processor))
    (own,) = (one for one in requirements.required(wheels.extra) if "tensorrt" in one.name)
    assert own.name == wheels.extra
    assert own.specifier.contains(wheels.release or "11.4")
    if (wheels.cuda, wheels.processor) == (12, "aarch64"):
        assert not own.specifier.contains("10.13.2.6")  # the first with no such bindings


def _environment(processor):
    from packaging.markers import default_environment

    found = default_environment() | {"platform_machine": processor}
    return found.copy


@pytest.mark.parametrize(("cuda", "driver"), [(12040, 550), (13000, 580)])
def test_the_machine_is_read_from_the_visible_gpus(tmp_path, monkeypatch, cuda, driver):
    (tmp_path / "nvidia-smi").write_text(
        "#!/bin/sh\ncase $1 in *compute_cap) echo 'GPU-a, 10.0\nGPU-b, 7.0';; "
        "*) echo '0, GPU-a, New, 550.54.15\n1, GPU-b, Old, 550.54.15';; esac"
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(machine, "driver_library", lambda: (Path("libcuda.so.1"), cuda))
    for visible, capability in (("0,1", (10, 0)), ("1", (7, 0))):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        found = plan.this_machine()
        assert (found.driver, found.capability) == (driver, capability)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert plan.this_machine() is None


def test_pip_does_not_start_where_pycuda_cannot_be_compiled(monkeypatch):
    monkeypatch.setattr(installer, "this_machine", lambda: NEW)
    monkeypatch.setattr(installer, "_pip", lambda *words: pytest.fail(f"pip {words}"))
    monkeypatch.setattr(pycuda, "driver_library", lambda: (Path("libcuda.so.1"), 13000))
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(MachineError, match=r"a C\+\+ compiler \(no-such-compiler\)"):
        installer.install("tensorrt")
