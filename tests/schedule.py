"""Reads the kernels that TensorRT-RTX would run for a graph, with no GPU.

A plan that is built with detailed verbosity holds its schedule as text. The format is undocumented,
so only tests and benchmarks read it. Full TensorRT may fuse differently.
"""

import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context

import tensorrt_rtx as trt

_GAP = 100_000  # bytes. What follows so far behind is the inside of a step that is fused at load.


@dataclass(frozen=True)
class Schedule:
    steps: list[str]
    plan_bytes: int
    complaints: list[str]

    @property
    def fused_attentions(self):
        return sum("_gemm_mha" in step for step in self.steps)


class _Log(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.lines = []

    def log(self, severity, message):
        if int(severity) <= int(trt.ILogger.Severity.WARNING):
            self.lines.append(message)


def _in_a_fresh_process(function, *arguments):
    """TensorRT keeps the first logger that a process gives it, and ours must be that one."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def _plan_of(path, sample, card):
    log = _Log()
    builder = trt.Builder(log)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, log)
    if not parser.parse_from_file(str(path)):
        raise RuntimeError(str(parser.get_error(0)))
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    config.num_compute_capabilities = 1
    config.set_compute_capability(getattr(trt.ComputeCapability, card), 0)
    for name, array in sample.items():
        profile.set_shape(name, *[array.shape] * 3)
    config.add_optimization_profile(profile)
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise RuntimeError(" | ".join(log.lines[-3:]))
    return bytes(plan), log.lines


def schedule_of(path, sample, card="SM89"):
    """`sample` has the inputs' shapes."""
    plan, complaints = _in_a_fresh_process(_plan_of, path, sample, card)
    steps, last = [], None
    for found in re.finditer(rb"\n  (\w+)=\{ name=(\S*)", plan):
        if found[1] != b"tensor":
            if last and found.start() - last > _GAP:
                break
            steps.append(f"{found[1].decode()} {found[2].decode()}")
            last = found.start()
    return Schedule(steps, len(plan), complaints)
