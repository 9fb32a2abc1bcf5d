import numpy as np
import onnx
import pytest

from tests import gpu_models, models
from tests.model.test_precision import distance, operators

LINE = "routetune convert net.onnx --backend tensorrt"


@pytest.fixture
def net(shell):
    model, samples = gpu_models.resnet()
    models.save(model, shell.folder / "net.onnx")
    for number, sample in enumerate(samples):
        np.savez(shell.folder / f"{number}.npz", **sample)
    return model, samples


def test_a_graph_is_written_with_no_device_and_nothing_else_is(shell, net):
    before = set(shell.folder.iterdir()) | {shell.folder / "script.json"}
    output = shell(f"{LINE} '--route=-precision=int8 -copy_ppg=off' --inputs *.npz -o int8.onnx")
    assert "are for the builder: -copy_ppg=off" in output
    (path,) = set(shell.folder.iterdir()) - before
    assert "QuantizeLinear" in operators(graph := onnx.load(path))
    assert 0 < distance(net[0], graph, net[1]) < 0.05


@pytest.mark.parametrize(
    "rest, words",
    [
        ("--route=-precision=int8 -o new.onnx", "calibrated on real samples"),
        ("--route=-precision=fp16 -o net.onnx", "net.onnx exists"),
        ("--route=-precision=fp16 -o net.onnx --force", "is an input"),
        ("--route=-precision=[fp16|bf16] -o new.onnx", "one value"),
        ("--route=-precision=int9 -o new.onnx", "int9"),
        ("'--route=-precison=int8 -precision:0=fp16' -o new.onnx", "Did you mean -precision"),
        ("--route=-copy_ppg=off -o new.onnx", "sets no precision"),
        ("--route=-precision=fp16 -o missing/new.onnx", "a folder that exists"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_no_file(shell, net, refusal, rest, words):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in shell.folder.iterdir()}

    before = files()
    assert words in refusal(f"{LINE} {rest}")
    assert files() == before


def test_a_config_is_never_replaced_and_a_kind_that_no_operator_takes_is_refused(shell, refusal):
    models.save(gpu_models.decoding_step()[0], shell.folder / "step.onnx")
    (shell.folder / "step.yaml").write_text("{model: step.onnx, backend: tensorrt}")
    line = "routetune convert step.yaml --force -o step.yaml --route=-precision="
    assert "step.yaml is an input" in refusal(f"{line}fp16")
    assert "No operator would be in int8" in refusal(f"{line}int8")
