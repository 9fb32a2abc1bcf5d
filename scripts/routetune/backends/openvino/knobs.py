"""OpenVINO's compile properties as knobs."""

from collections.abc import Collection, Iterator, Mapping

from routetune.backends.in_process.cpu import threads_knob
from routetune.space.knobs import Knob

STATIC = "-static_shapes"
_PROPERTIES = {
    "-inference_precision": "INFERENCE_PRECISION_HINT",
    "-dynamic_quantization": "DYNAMIC_QUANTIZATION_GROUP_SIZE",
    "-threads": "INFERENCE_NUM_THREADS",
    "-streams": "NUM_STREAMS",
    "-pinning": "ENABLE_CPU_PINNING",
    "-hyper_threading": "ENABLE_HYPER_THREADING",
    "-snippets": "SNIPPETS_MODE",
}
_SPELT = {"on": "YES", "off": "NO"}
# OpenVINO's own defaults for these lose precision, and vary with the processor.
_EXACT = {
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "KV_CACHE_PRECISION": "f32",
}


def all_knobs(threads: int, capabilities: Collection[str], has_vnni: bool) -> Iterator[Knob]:
    types = [name for name, needs in (("bf16", "BF16"), ("f16", "FP16")) if needs in capabilities]
    text = "The type in which floats are computed."
    yield Knob("-inference_precision", "f32", ("f32", *types), text, "lossy")
    yield Knob(
        "-dynamic_quantization",
        "0",
        ("0", "32", "64") if has_vnni else ("0",),
        "With weight-only precision, how many activations share an int8 scale. 0 keeps floats.",
        "lossy",
    )
    yield Knob(STATIC, "off", ("off", "on"), "Compile for the declared shapes, and refuse others.")
    yield (counts := threads_knob(threads))
    text = "Requests that run side by side. More than one cannot speed up a single request."
    yield Knob("-streams", "1", counts.values, text, swept=False)
    yield Knob("-pinning", "auto", ("auto", "on", "off"), "Pin each thread to a core.")
    yield Knob("-hyper_threading", "auto", ("auto", "on", "off"), "Use both threads of a core.")
    text = "Generate one kernel for a chain of operators."
    yield Knob("-snippets", "ENABLE", ("ENABLE", "DISABLE"), text)


def properties(route: Mapping[str, str], threads: int) -> dict[str, str]:
    chosen = {_PROPERTIES[k]: _SPELT.get(v, v) for k, v in route.items() if k != STATIC}
    return {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": str(threads)} | _EXACT | chosen
