"""Runs the workflow in a folder of its own, and measures what the run took."""

import resource
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.project import Project


@dataclass
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float  # of all the run's processes together, looked at twice a second


@contextmanager
def fresh_project() -> Iterator[Project]:
    with TemporaryDirectory() as folder:
        yield Project(Path(folder))


def measured_run(project: Project, *arguments: str, **config) -> Cost:
    began, cpu, peak = time.perf_counter(), _children_cpu(), 0
    process = project.start(*arguments, **config)
    with ThreadPoolExecutor(1) as reader:
        output = reader.submit(process.communicate)
        while not output.done():
            with suppress(psutil.Error):
                top = psutil.Process(process.pid)
                peak = max(peak, sum(p.memory_info().rss for p in [top, *top.children(True)]))
            with suppress(TimeoutError):
                output.result(timeout=0.5)
    if process.returncode:
        raise RuntimeError(output.result()[0])
    return Cost(time.perf_counter() - began, _children_cpu() - cpu, peak / 1e6)


def table(header: list[str], rows: Iterator[list]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
