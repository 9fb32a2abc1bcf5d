"""An OpenVINO engine in Triton's openvino back end, or through load.py."""

from dataclasses import replace
from typing import Any

import openvino as ov

from routetune.backends.in_process.cpu import processor
from routetune.backends.openvino import load
from routetune.backends.triton import Batching, Delivered, Serving, Tensor
from routetune.backends.triton.interface import Interface, declared
from routetune.backends.triton.python import through_loader
from routetune.files import Json, read_json
from routetune.model.case import Case

_PASSED_ON = ("PERFORMANCE_HINT", "INFERENCE_NUM_THREADS", "NUM_STREAMS")
_PRECISION, _GROUP = "INFERENCE_PRECISION_HINT", "DYNAMIC_QUANTIZATION_GROUP_SIZE"
# Releases that do not know the second ignore it without a word, so nothing may rest on it.
_HINTS = {"bf16": {"HINT_BF16": "YES"}, "f32": {_PRECISION: "FP32"}}
_KV_CACHE = "KV_CACHE_PRECISION"  # of models with state, which no ONNX model has


def servings(engine: Delivered, case: Case) -> list[Serving]:
    interface, tuned = Interface.of(case), read_json(engine.folder / "tuned_on.json")
    model = ov.Core().read_model(engine.folder / load.ENGINE)
    takes = {name for port in model.inputs for name in port.get_names()}
    # The engine lacks an input that OpenVINO needs to be constant.
    interface.inputs = [one for one in interface.inputs if one.name in takes]
    requirement = f"openvino=={tuned['openvino'].partition('-')[0]}"
    return [
        _native(engine, interface, model, tuned),
        through_loader(engine, interface, interface.batching, requirement),
    ]


def _native(engine: Delivered, interface: Interface, model: Any, tuned: Json) -> Serving:
    options = read_json(engine.folder / "options.json")
    parameters = {key: options[key] for key in _PASSED_ON if key in options}
    lost = [key for key in options if key not in (*_PASSED_ON, _PRECISION, _GROUP, _KV_CACHE)]
    notes = [
        f"It was measured with OpenVINO {tuned['openvino']}, and the server has its own.",
        *(f"Triton cannot set {key} to {options[key]}, so the speed may differ." for key in lost),
        *interface.ranges,
    ]
    if any(one.optional for one in interface.inputs):
        notes.append("Requests must give the optional inputs too. defaults.npz has their values.")
    risks, faults = _of_numerics(options, model, tuned)
    inputs = [replace(one, optional=False) for one in interface.inputs]
    outputs = [_output(one, model.output(one.name)) for one in interface.outputs]
    names = {port.get_any_name() for port in (*model.inputs, *model.outputs)}
    for one in (*inputs, *outputs):
        if not one.dims:
            faults.append(f"It takes no scalar or tensor of unknown rank, such as {one.name!r}.")
        elif one.name not in names:
            faults.append(f"The tensor {one.name!r} has several names, and it would use another.")
    batching = interface.batching
    if batching.most:
        why = "Triton's openvino back end would fix the batch at its largest, and pad each request"
        batching = Batching(why_not=why)
    return Serving(
        "openvino",
        {name: engine.folder / name for name in ("model.bin", load.ENGINE)},
        inputs,
        outputs,
        batching,
        parameters=parameters | _HINTS.get(options[_PRECISION], {}),
        notes=notes,
        risks=risks,
        faults=faults,
    )


def _of_numerics(options: Json, model: Any, tuned: Json) -> tuple[list[str], list[str]]:
    """The risks and the faults. Triton may leave both of these options to OpenVINO's defaults."""
    core, risks, faults = ov.Core(), list[str](), list[str]()
    if (wanted := options[_PRECISION]) != "bf16":
        usual = core.get_property("CPU", _PRECISION).get_type_name()
        here = tuned["device"] == processor()
        is_wrong = usual != wanted if here else wanted != "f32"
        (faults if is_wrong else risks).append(
            f"Not all its releases can be told to compute in {wanted}, and OpenVINO's own choice "
            "is bf16 on a processor that has it."
        )
    constants = (node for node in model.get_ops() if node.get_type_name() == "Constant")
    types = (node.get_output_element_type(0).get_type_name() for node in constants)
    packed = not {"i8", "u8", "i4", "u4"}.isdisjoint(types)
    if packed and options[_GROUP] != str(core.get_property("CPU", _GROUP)):
        faults.append(f"It cannot set {_GROUP} to {options[_GROUP]}, which sets the rounding.")
    if tuned["needs_wide_sums"]:
        risks.append("Its 8-bit sums would overflow on a processor without VNNI.")
    return risks, faults


def _output(tensor: Tensor, port: Any) -> Tensor:
    """Triton holds an output's dimensions against the engine's own."""
    shape = port.get_partial_shape()
    if shape.rank.is_dynamic:
        return replace(tensor, dims=None)
    return declared(tensor, (dim.get_length() if dim.is_static else None for dim in shape))
