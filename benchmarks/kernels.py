"""Launch sizes on OpenCL: the example, and a large space beside Kernel Tuner.

Every tuner starts with an empty compiler cache. The sizes that they pick are then timed again
together, by code that belongs to neither.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

import numpy as np
import pyopencl as cl
import yaml

from benchmarks.runs import fresh_project, measured_run, table
from routetune.backends.opencl.choice import choose_device
from tests.project import ROOT

EXAMPLE = yaml.safe_load((ROOT / "config/examples/opencl-transpose.yaml").read_text())
SOURCE = ROOT / EXAMPLE["kernel"]["source"]
SIDE, CAPS = 2048, [32, 32]
ROUNDS = 60

Size = tuple[int, ...] | None
Result = tuple[float, int, Size]  # seconds, sizes tried and the pick


def ours(launch: str, caps: list[int] | None = None, **config) -> Result:
    kernel = EXAMPLE["kernel"] | {"source": str(SOURCE)}
    kernel |= {"max_local_size": caps} if caps else {}
    with fresh_project() as project:
        project.env["POCL_CACHE_DIR"] = str(project.folder / "cache")
        cost = measured_run(project, **EXAMPLE | {"kernel": kernel, "launch": launch} | config)
        row = json.loads((project.folder / project.study["engine"]).read_text())["launches"][0]
        return cost.wall_s, project.study["builds"], row["local_size"] and tuple(row["local_size"])


def peer(strategy: str) -> Result:
    with fresh_project() as project:
        began = time.perf_counter()
        command = [sys.executable, "-m", "benchmarks.kernels", "--as-peer", strategy]
        cache = {"POCL_CACHE_DIR": str(project.folder)}
        printed = subprocess.check_output(command, env=os.environ | cache, cwd=ROOT, text=True)
        tried, *size = json.loads(printed.splitlines()[-1])
        return time.perf_counter() - began, tried, tuple(size)


def as_peer(strategy: str) -> None:
    """With Kernel Tuner's defaults, and checking each size's output as we do."""
    from kernel_tuner import tune_kernel

    src = np.random.default_rng(0).uniform(-1, 1, (SIDE, SIDE)).astype(np.float32)
    names = ("block_size_x", "block_size_y")
    device = choose_device()
    results, _ = tune_kernel(
        "transpose",
        SOURCE.read_text(),
        (SIDE, SIDE),
        [np.zeros_like(src), src, np.int32(SIDE), np.int32(SIDE)],
        {name: list(range(1, cap + 1)) for name, cap in zip(names, CAPS, strict=True)},
        answer=[src.T.copy(), None, None, None],
        lang="OpenCL",
        platform=cl.get_platforms().index(device.platform),
        device=device.platform.get_devices().index(device),
        strategy=strategy,
        quiet=True,
    )
    timed = [result for result in results if isinstance(result.get("time"), float)]
    best = min(timed, key=lambda result: result["time"])
    tried = {tuple(result[name] for name in names) for result in results}
    print(json.dumps([len(tried), *(int(best[name]) for name in names)]))


def referee(sizes: set[Size]) -> dict[Size, float]:
    """Median milliseconds, over shuffled rounds that each have fresh buffers."""
    context = cl.Context([choose_device()])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    kernel = cl.Kernel(cl.Program(context, SOURCE.read_text()).build(), "transpose")
    ones, times = np.ones((SIDE, SIDE), np.float32), defaultdict(list)
    for _ in range(ROUNDS):
        arrays = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=ones) for _ in range(2)]
        kernel.set_args(*arrays, np.int32(SIDE), np.int32(SIDE))
        for size in random.sample(list(sizes), len(sizes)):
            padded = tuple(-(-SIDE // n) * n for n in size or (1, 1))
            *_, event = [cl.enqueue_nd_range_kernel(queue, kernel, padded, size) for _ in range(2)]
            event.wait()
            times[size].append((event.profile.end - event.profile.start) / 1e6)
    return {size: median(samples) for size, samples in times.items()}


def runs() -> Iterator[tuple[str, Result]]:
    yield "routetune, the example", ours("normal")
    for seed in range(3):
        yield f"routetune, `auto`, seed {seed}", ours("exhaustive", CAPS, seed=seed)
    for strategy in ("genetic_algorithm", "brute_force"):
        yield f"Kernel Tuner, `{strategy}`", peer(strategy)


def report(results: dict[str, Result]) -> None:
    ms = referee({None, *(size for *_, size in results.values())})
    print(f"\n{choose_device().name}: the driver's choice takes {ms[None]:.2f} ms.")
    rows = (
        [name, f"{seconds:.0f}", tried, "x".join(map(str, size or ["default"])), f"{ms[size]:.2f}"]
        for name, (seconds, tried, size) in results.items()
    )
    table(["Tuner", "Wall s", "Sizes tried", "Pick", "Its ms"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as-peer"]:
        as_peer(sys.argv[2])
    else:
        report(dict(runs()))
