import sys

import pytest

from routetune.cli import routes
from routetune.cli.app import main


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("m.onnx --inputs a.npy b.npy c.npy", {"inputs": ["a.npy", "b.npy", "c.npy"]}),
        ("--inputs a.npy b.npy m.onnx", {"inputs": ["a.npy", "b.npy"]}),
        ("--inputs=a.npy m.onnx b.npz --inputs c.pb", {"inputs": ["a.npy", "b.npz", "c.pb"]}),
        (
            "--inputs s0 s1 bin more/*.npz --seed 1 m.onnx",
            {"inputs": ["s0", "s1", "bin", "more/*.npz"], "seed": 1},
        ),
        (
            "--inputs a.bin b.bin --references c.bin d.bin m.onnx",
            {"inputs": ["a.bin", "b.bin"], "references": ["c.bin", "d.bin"]},
        ),
        ("m.pb --inputs a.pb b.pb", {"model": "m.pb", "inputs": ["a.pb", "b.pb"]}),
        ("m.onnx --inputs a.npy n.onnx", {"model": ["m.onnx", "n.onnx"], "inputs": ["a.npy"]}),
        ("--inputs d/a.npy d/m.onnx", {"model": "d/m.onnx", "inputs": ["d/a.npy"]}),
        (
            "m.onnx --evaluate s.py:f --threshold 0.1",
            {"accuracy": {"evaluate": "s.py:f", "threshold": 0.1}},
        ),
    ],
)
def test_samples_and_models_are_told_apart(shell, monkeypatch, line, expected):
    seen = []
    monkeypatch.chdir(shell.folder)
    monkeypatch.setattr(routes, "list_routes", lambda config, limit: seen.append(config))
    monkeypatch.setattr(sys, "argv", ["routetune", "routes", *line.split()])
    with pytest.raises(SystemExit):
        main()
    assert seen == [{"model": "m.onnx"} | expected]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("m.onnx --inputs a.npy notes.txt", "whether notes.txt is a sample for --inputs"),
        ("--references a.npy net", "whether net is a sample for --references"),
        ("m.onnx --inputs d/a.npy d/meta.json", "whether d/meta.json is a sample"),
        ("m.onnx --inputs d/a.npy d/old.onnx", "whether d/old.onnx is a sample"),
        ("m.onnx --inputs a.npy --seed 1 b.npy", "b.npy looks like a sample"),
        ("m.onnx b.bin --inputs a.bin", "b.bin looks like a sample"),
        ("--inputs m.onnx a.npy", "m.onnx is a model"),
    ],
)
def test_what_is_ambiguous_is_refused_by_name(refusal, line, cause):
    assert cause in refusal(f"routetune tune {line}")
