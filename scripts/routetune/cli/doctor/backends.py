"""The doctor's checks of a back end: its programs, its packages, and a trial of its example."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from routetune.backends import BACKENDS, choose
from routetune.backends.base import Identity, Outcome, Setup, TrialSpec, Workload
from routetune.backends.plugin import BackendPlugin
from routetune.cli.doctor.finding import Finding, Status
from routetune.config import Settings
from routetune.errors import ConfigError, InternalError, MachineError, RouteError, RoutetuneError
from routetune.execution.locks import device_slot
from routetune.execution.placement import Placement
from routetune.execution.pools import Slot
from routetune.execution.remote import run_apart
from routetune.execution.supervise import log_tail
from routetune.execution.worker import BackendSpec, Task
from routetune.measure.records import TimingRecord
from routetune.measure.tolerance import Tolerance
from routetune.programs import output_of
from routetune.validation import checked


def findings(name: str) -> Iterator[Finding]:
    subject = f"{name} back end"
    try:
        plugin = BACKENDS[name]
        programs = [_program(*words) for words in plugin.programs]
        yield from programs
        missing = plugin.missing() + [p.subject for p in programs if p.status is not Status.OK]
        yield Finding(subject, *_examined(name, plugin, missing))
    except ConfigError as error:
        yield Finding(subject, Status.FAILED, str(error), "Reinstall its package, or remove it.")
    except Exception as error:  # a faulty plugin must not hide the others
        yield Finding(subject, Status.FAILED, f"Its plugin raises {error!r}.")


def default() -> Finding:
    """Whichever `routetune tune model.onnx` would use is not optional."""
    try:
        name, why = choose({"model": "model.onnx"}, Placement().gpus, cluster=False)
    except ConfigError as error:
        return Finding("backend: auto", Status.FAILED, str(error))
    return Finding("backend: auto", Status.OK, f"A model goes to {name}, {why}.")


def _program(name: str, *arguments: str) -> Finding:
    if (path := shutil.which(name)) is None:
        return Finding(name, Status.SKIPPED, "It is not on the PATH.")
    try:
        output_of([name, *arguments])
    except MachineError as error:
        fix = f"Add its libraries' folder to LD_LIBRARY_PATH, or install {path} again."
        return Finding(name, Status.FAILED, str(error), fix)
    return Finding(name, Status.OK, path)


def _examined(
    name: str, plugin: type[BackendPlugin], missing: list[str]
) -> tuple[Status, str, str]:
    placement = Placement(most_threads=1)
    if plugin.needs_gpu and not placement.gpus:
        return Status.SKIPPED, f"It needs {' and '.join(['an NVIDIA GPU', *missing])}.", ""
    advice = plugin.advice()
    if missing:
        return Status.SKIPPED, f"It needs {' and '.join(missing)}.", advice or plugin.remedy
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="routetune-")))
        (log := folder / "worker.log").touch()
        example = plugin.example(folder)
        config = {"backend": name} if example is None else checked(example | {"backend": name})
        config, (pool, *_) = placement.of(config)
        try:
            slot = stack.enter_context(device_slot(pool.slots, 0, print))
        except MachineError:
            return Status.SKIPPED, "Its device is in use by a run, which a trial would disturb.", ""
        spec = BackendSpec(Settings.of(config), folder / "scratch")
        try:
            return Status.OK, _tried(spec, slot, log, builds=example is not None), advice
        except RoutetuneError as error:
            fix = advice or (plugin.remedy and f"If its install is at fault: {plugin.remedy}")
            return Status.FAILED, _explained(error, log), fix


def _tried(spec: BackendSpec, slot: Slot, log: Path, builds: bool) -> str:
    """As a study's first trial goes, with each call in a worker of its own."""
    kept, engine = spec.scratch.with_name("kept"), spec.scratch.with_name("engine")
    for folder in (spec.scratch, kept, engine):
        folder.mkdir()
    call = partial(_call, slot, log)
    if builds:
        spec = replace(spec, workload=msgspec.convert(call(spec, "prepare"), Workload))
    environment = msgspec.convert(call(spec, "identify"), Identity).environment
    facts = ", ".join(f"{key} {value}" for key, value in environment.items() if value)
    if (workload := spec.workload) is None:
        return f"It starts, but has no example to build.\n({facts})"
    setup = msgspec.convert(call(spec, "set_up", kept), Setup)
    trial = TrialSpec({}, "", engine, None, dict[str, TimingRecord]().get)
    outcome = msgspec.convert(call(spec, "trial", trial, kept), Outcome)
    tolerance = Tolerance(workload.algorithm, workload.threshold, setup.floors, setup.ceilings)
    if breach := tolerance.breach(outcome.accuracy, outcome.accuracy):
        raise MachineError(f"A tiny engine is wrong: {breach}.")
    seconds, time = outcome.build_s, outcome.timing["median_ms"]
    return f"A tiny engine builds in {seconds:.2g} s, and runs in {time:.3g} ms.\n({facts})"


def _call(slot: Slot, log: Path, spec: BackendSpec, method: str, *arguments: object) -> Any:
    log.write_text("")
    try:
        return run_apart(Task(spec, methodcaller(method, *arguments), log), slot.variables)
    except subprocess.TimeoutExpired as error:
        raise RouteError(f"not finished after {error.timeout:g} s") from error


def _explained(error: RoutetuneError, log: Path) -> str:
    """The log is about to be removed, and only some errors speak for themselves."""
    if not isinstance(error, RouteError | InternalError):
        return str(error)
    start = f"The worker fails: {error}." if isinstance(error, RouteError) else str(error)
    return f"{start} Its log ends:\n{tail}" if (tail := log_tail(log, lines=8)) else start
