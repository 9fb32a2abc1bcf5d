"""Writes the model that load.py falls back on: the one that the optimizers were given."""

from pathlib import Path

from routetune.model.parts.flow import frame_of
from routetune.model.parts.weights import read, save
from routetune.model.precision.overflow import has_integer_weights, make_unsigned, probe_model
from routetune.model.source import parse_model


def write_portable(source: Path, outside: bool, folder: Path, frame: Path) -> None:
    """`frame` gets the model's interface, so that a build need not read the model for it."""
    folder.mkdir()
    model = read(source)
    frame.write_bytes(frame_of(model).SerializeToString())
    (folder / "overflow.onnx").write_bytes(probe_model())
    quantized = has_integer_weights(model)
    save(model, folder / "model.onnx", outside=outside or quantized)
    # Read back, the graph names the same file of weights, so the two models share it.
    if quantized and make_unsigned(graph := parse_model(folder / "model.onnx"), folder):
        (folder / "unsigned.onnx").write_bytes(graph.SerializeToString())
