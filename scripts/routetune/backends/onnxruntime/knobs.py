"""ONNX Runtime's settings as knobs."""

import re
import subprocess
import sys
from collections.abc import Iterator, Mapping

from routetune.backends.in_process.cpu import threads_knob
from routetune.backends.onnxruntime.load import Optimizers, Options
from routetune.space.knobs import Knob, Risk

OPTIMIZER = "-optimizer:"
LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
# Rewrite rules are switched off by name as the transformers are, but the log does not list them.
_RULES = (
    *("CastElimination", "ClipQuantRewrite", "ConvAddFusion", "ConvBNFusion", "ConvMulFusion"),
    *("DivMulFusion", "EliminateDropout", "EliminateIdentity", "EliminateSlice"),
    *("ExpandElimination", "FuseReluClip", "GemmSumFusion", "GemmTransposeFusion"),
    *("LabelEncoderFusion", "MatMul_BatchNormalization_Fusion", "NoopElimination"),
    *("NotWhereFusion", "Pad_Fusion", "PreShapeNodeElimination", "ReluQuantRewrite"),
    "UnsqueezeElimination",
)
# These run whatever is asked, or only hold the rules above.
_NOT_OPTIONAL = re.compile(
    "RuleBased|CastFloat16|Memcpy|RemoveDuplicateCast|EnsureUniqueDQ|FreeDimensionOverride"
)
_APPLIED = re.compile(r"GraphTransformer (\w+) modified: (\d)")
_LOG_A_SESSION = """
import onnxruntime as ort
from onnxruntime.datasets import get_example
options = ort.SessionOptions()
options.log_severity_level, options.intra_op_num_threads = 1, 1
ort.InferenceSession(get_example("sigmoid.onnx"), options, ["CPUExecutionProvider"])
"""
FUSIONS = Knob(
    "-fusions",
    "off",
    ("off", "bert", "gpt2"),
    "The offline transformer fusions for a family of models. bert also suits a ViT.",
    swept=False,  # except in a model that may have attention
)
INT8 = Knob(
    "-int8",
    "off",
    ("off", "on", "7bit"),
    "Dynamic int8 for matrix products. 7bit weights avoid overflow on x86 without VNNI.",
    "lossy",
    swept=False,  # -precision covers it
    attributes=("accuracy_depends_on_batch",),
)


def all_knobs(threads: int) -> Iterator[Knob]:
    for name in sorted({*_transformers(), *_RULES}):
        yield _switch(OPTIMIZER + name, "on", f"The graph optimizer {name}.")
    yield Knob("-level", "all", tuple(LEVELS), "Graph optimization level.")
    yield _switch("-mem_arena", "on", "Allocate from an arena.")
    yield _switch("-mem_pattern", "on", "Plan one allocation for all intermediate tensors.")
    yield _switch("-mem_reuse", "on", "Reuse the buffers of intermediate tensors.")
    yield _switch("-prepack", "on", "Lay out weights for the kernels when loading.")
    yield _switch("-spin", "on", "Let idle threads spin instead of sleeping.")
    yield Knob("-block_base", "0", ("0", "4"), "With 4, threads get work in shrinking blocks.")
    yield threads_knob(threads)
    yield _switch("-gelu_approximation", "off", "Compute GELU through tanh.", "lossy")
    yield FUSIONS
    yield INT8


def optimizers(route: Mapping[str, str]) -> Optimizers:
    gelu = route.get("-gelu_approximation") == "on"
    return {
        "level": LEVELS[route.get("-level", "all")],
        "entries": {"optimization.enable_gelu_approximation": "1"} if gelu else {},
        "off": sorted(k.removeprefix(OPTIMIZER) for k in route if k.startswith(OPTIMIZER)),
    }


def run_time_options(route: Mapping[str, str], threads: int, plugins: list[str]) -> Options:
    def on(knob: str) -> bool:
        return route.get(knob, "on") == "on"

    blocks = {"session.dynamic_block_base": route["-block_base"]} if "-block_base" in route else {}
    return {
        "attributes": {
            "intra_op_num_threads": int(route.get("-threads", threads)),
            "enable_cpu_mem_arena": on("-mem_arena"),
            "enable_mem_pattern": on("-mem_pattern"),
            "enable_mem_reuse": on("-mem_reuse"),
        },
        "entries": {
            "session.disable_prepacking": "0" if on("-prepack") else "1",
            "session.intra_op.allow_spinning": "1" if on("-spin") else "0",
            **blocks,
        },
        "plugins": plugins,
    }


def idle_in(log: str) -> list[str]:
    """The optimizers that a session's log shows to have left its graph as it was.

    It does not name the rewrite rules. They only remove nodes, so they are unlikely to cost time.
    """
    applied = _APPLIED.findall(log)
    idle = {name for name, _ in applied} - {name for name, changed in applied if changed == "1"}
    names = (name for name in (*idle, *_RULES) if not _NOT_OPTIONAL.search(name))
    return sorted(OPTIMIZER + name for name in names)


def _switch(name: str, default: str, text: str, risk: Risk = "safe") -> Knob:
    return Knob(name, default, ("on", "off"), text, risk)


def _transformers() -> list[str]:
    """No API lists them, and they change with each release, but a session logs each one."""
    log = subprocess.run(
        [sys.executable, "-P", "-c", _LOG_A_SESSION], capture_output=True, text=True, check=True
    ).stderr
    return [name for name, _ in _APPLIED.findall(log) if not _NOT_OPTIONAL.search(name)]
