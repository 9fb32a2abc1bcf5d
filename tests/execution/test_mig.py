"""Slices of a card are devices of their own, and only those of one size are alike."""

import os

import pytest

from routetune.backends.trtexec.backend import Trtexec
from routetune.config import Settings
from routetune.execution.placement import Placement

NVIDIA_SMI = """#!/bin/sh
if [ "$1" = -L ]; then cat <<END
GPU 0: A100 (UUID: GPU-aa)
  MIG 3g.20gb     Device  0: (UUID: MIG-big)
  MIG 1g.5gb      Device  1: (UUID: MIG-one)
GPU 1: A100 (UUID: GPU-bb)
GPU 2: A100 (UUID: GPU-cc)
  MIG 1g.5gb      Device  0: (UUID: MIG-two)
END
else printf '%s, A100, 580.1\\n' '0, GPU-aa' '1, GPU-bb' '2, GPU-cc'; fi
"""
BIG, SMALL = "A100 MIG 3g.20gb", "A100 MIG 1g.5gb"


@pytest.fixture(autouse=True)
def divided_cards(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("visible", "devices", "expected"),
    [
        (None, [], {BIG: ["MIG-big"], SMALL: ["MIG-one", "MIG-two"], "A100": ["1"]}),
        (None, ["1g.5gb"], {SMALL: ["MIG-one", "MIG-two"]}),
        ("MIG-one,MIG-big", [], {SMALL: ["MIG-one"], BIG: ["MIG-big"]}),
        ("0,MIG-big,1,GPU-c", [], {BIG: ["MIG-big"], "A100": ["1"], SMALL: ["MIG-two"]}),
    ],
)
def test_each_size_has_a_pool(monkeypatch, visible, devices, expected):
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    _, pools = Placement().of({"trtexec": ["trtexec"], "devices": devices})
    ids = {p.model: [slot.variables["CUDA_VISIBLE_DEVICES"] for slot in p.slots] for p in pools}
    assert ids == expected
    locks = [slot.key for pool in pools for slot in pool.slots]
    assert len(set(locks)) == len(locks)


def test_trtexecs_identity_has_the_size(tmp_path, monkeypatch):
    def environment(id):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", id)
        return Trtexec(Settings(), tmp_path).environment()

    assert environment("MIG-one") == environment("MIG-two") == environment("2")
    assert [environment(id)["device"] for id in ("MIG-big", "MIG-one", "1")] == [BIG, SMALL, "A100"]
