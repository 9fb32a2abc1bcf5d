"""An ONNX Runtime engine in Triton's onnxruntime back end, or through load.py."""

from dataclasses import replace
from typing import cast

from routetune.backends.onnxruntime import load
from routetune.backends.triton import Delivered, Serving
from routetune.backends.triton.interface import Interface, declared
from routetune.backends.triton.python import through_loader
from routetune.errors import ConfigError
from routetune.files import read_json
from routetune.model.case import Case
from routetune.model.graph import nodes_of
from routetune.model.source import parse_model

_DISABLE_ALL = 2  # as Triton numbers the levels. The file is optimized already.
_PARAMETERS = {
    "intra_op_num_threads": "intra_op_thread_count",
    "enable_cpu_mem_arena": "enable_mem_arena",
    "enable_mem_pattern": "enable_mem_pattern",
}
# What a session has unless it is told otherwise, as Triton's cannot be.
_USUAL = {
    "enable_mem_reuse": True,
    "session.disable_prepacking": "0",
    "session.intra_op.allow_spinning": "1",
}
# These take one range over a whole tensor, and so over all the requests in it.
_RANGE_OF_ALL_ROWS = ("DynamicQuantize",)
_EIGHT_BITS = ("Integer", "QLinear", "QGemm", "QAttention", "DynamicQuantize")


def servings(engine: Delivered, case: Case) -> list[Serving]:
    options = cast(load.Options, read_json(engine.folder / "options.json"))
    interface = Interface.of(case, (str(engine.folder / name) for name in options["plugins"]))
    nodes = nodes_of(parse_model(engine.folder / "model.onnx"))
    operators, batching = {f"{n.domain}.{n.op_type}" for n in nodes}, interface.batching
    if batching.merges and _any_of(operators, _RANGE_OF_ALL_ROWS):
        why = (
            "the engine quantizes a batch as a whole, so one request would change another's outputs"
        )
        batching = replace(batching, merges=False, why_not=why)
    version = read_json(engine.folder / "tuned_on.json")["onnxruntime"]
    return [
        replace(_native(engine, interface, options, operators), batching=batching),
        through_loader(engine, interface, batching, f"onnxruntime=={version}"),
    ]


def _native(
    engine: Delivered, interface: Interface, options: load.Options, operators: set[str]
) -> Serving:
    tuned, plugins = read_json(engine.folder / "tuned_on.json"), options["plugins"]
    try:  # Triton holds an output's dimensions against those that the session has inferred
        shapes = {one.name: one.shape for one in load.load_measured(engine.folder).get_outputs()}
    except Exception as error:  # its error classes share no base
        raise ConfigError(f"The engine does not load here: {error}") from error
    chosen = {**options["attributes"], **options["entries"]}
    lost = {k: v for k, v in chosen.items() if k not in _PARAMETERS and _USUAL.get(k) != v}
    notes = [
        f"It was measured with ONNX Runtime {tuned['onnxruntime']}, and the server has its own.",
        *(f"Triton cannot set {k} to {v}, so the speed may differ." for k, v in lost.items()),
        *interface.ranges,
    ]
    fields = {"optimization": {"graph": {"level": _DISABLE_ALL}}}
    paths = [str(engine.place / name) for name in plugins]
    notes += ["config.pbtxt has the plugins' absolute paths. Edit them if it moves."] * bool(paths)
    risks = []
    if _any_of(operators, ("nchwc",)):
        risks.append("Its weights are laid out for the width of one processor's vectors.")
    if _any_of(operators, _EIGHT_BITS) and not tuned["int8_overflows"]:
        risks.append("Its 8-bit sums would overflow on a processor without VNNI.")
    faults = [
        f"The output {one.name!r} has no declared rank, so Triton would take it for a scalar."
        for one in interface.outputs
        if one.dims is None and not shapes[one.name]
    ]
    if "session.disable_prepacking" in lost and _any_of(operators, ("MatMulNBits",)):
        faults.append("Triton cannot turn prepacking off, which changes how MatMulNBits rounds.")
    names = [name for name in engine.files if name in ("weights.bin", *plugins)]
    return Serving(
        "onnxruntime",
        {name: engine.folder / name for name in (*names, "model.onnx")},
        interface.inputs,
        [declared(one, shapes[one.name]) for one in interface.outputs],
        parameters={
            theirs: str(int(options["attributes"][ours])) for ours, theirs in _PARAMETERS.items()
        },
        fields=fields | ({"model_operations": {"op_library_filename": paths}} if paths else {}),
        notes=notes,
        risks=risks,
        faults=faults,
    )


def _any_of(operators: set[str], words: tuple[str, ...]) -> bool:
    return any(word in operator for operator in operators for word in words)
