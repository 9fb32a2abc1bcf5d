"""ONNX Runtime's int8 quantizers, from one model in memory to another."""

import logging
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantType,
    quantize_dynamic,
    quantize_static,
)

from routetune.model.graph import opset_of
from routetune.model.parts.flow import converted
from routetune.model.parts.running import Cpu
from routetune.model.parts.weights import save
from routetune.model.precision.overflow import probe_model
from routetune.model.tensors import Tensors


def dynamic(model: onnx.ModelProto, folder: Path, seven_bits: bool) -> onnx.ModelProto:
    def quantize(source: Path, result: Path) -> None:
        quantize_dynamic(
            source,
            result,
            op_types_to_quantize=["Attention", "LSTM", "MatMul"],
            per_channel=True,  # several times more accurate, at the same speed
            reduce_range=seven_bits,
            use_external_data_format=True,
            extra_options={
                "EnableSubgraph": True,
                "MatMulConstBOnly": True,
                "DefaultTensorType": onnx.TensorProto.FLOAT,  # after ONNX Runtime's own operators
            },
        )

    return converted(model, lambda plain: _through_files(plain, folder, quantize))


def calibrated(model: onnx.ModelProto, cpu: Cpu, samples: Iterator[Tensors]) -> onnx.ModelProto:
    """Q/DQ around every operator that can have it, with ranges from the samples."""

    def quantize(source: Path, result: Path) -> None:
        if any(node.op_type.startswith("Conv") for node in model.graph.node):
            source = _folded(source, cpu)
        quantize_static(
            source,
            result,
            _Reader(samples),
            per_channel=True,
            reduce_range=products_overflow(),
            activation_type=QuantType.QUInt8,
            use_external_data_format=True,
            calibration_providers=["CPUExecutionProvider"],
        )

    return _through_files(model, cpu.folder, quantize)


@cache
def products_overflow() -> bool:
    """Whether this processor needs 7-bit weights: x86 without VNNI sums pairs in 16 bits."""
    rows, columns = np.full((8, 64), 255, np.uint8), np.full((64, 32), 127, np.int8)
    session = ort.InferenceSession(probe_model(), providers=["CPUExecutionProvider"])
    (sums,) = session.run(None, {"rows": rows, "columns": columns})
    return bool(sums.min() != 64 * 255 * 127)


class _Reader(CalibrationDataReader):
    def __init__(self, samples: Iterator[Tensors]) -> None:
        self._samples = samples

    def get_next(self) -> Tensors | None:
        return next(self._samples, None)


def _folded(source: Path, cpu: Cpu) -> Path:
    """With batch normalization and computed weights folded into the convolutions."""
    options = cpu.options()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(result := source.with_name("folded.onnx"))
    key = "session.optimized_model_external_initializers_file_name"
    options.add_session_config_entry(key, "folded.weights")
    ort.InferenceSession(source, options, ["CPUExecutionProvider"])
    return result


def _through_files(
    model: onnx.ModelProto, folder: Path, quantize: Callable[[Path, Path], None]
) -> onnx.ModelProto:
    logging.getLogger().setLevel(logging.ERROR)  # they advise on steps that are taken already
    with TemporaryDirectory(dir=folder) as temporary:
        source, result = Path(temporary) / "source.onnx", Path(temporary) / "result.onnx"
        save(model, source, outside=True)
        quantize(source, result)
        quantized = onnx.load(result)
    # They list every operator set that ONNX Runtime knows, whether it is used or not.
    used = {"", *(node.domain for node in quantized.graph.node)}
    opsets = {o.domain: o.version for o in (*quantized.opset_import, *model.opset_import)}
    opsets[""] = opset_of(quantized)  # they convert a model that is too old
    del quantized.opset_import[:]
    quantized.opset_import.extend(helper.make_opsetid(d, v) for d, v in opsets.items() if d in used)
    quantized.ir_version = model.ir_version
    return quantized
