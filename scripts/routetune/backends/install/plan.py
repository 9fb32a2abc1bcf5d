"""What must change in this environment for a back end. `make run` and the doctor both ask here."""

import shlex
import sys
from dataclasses import dataclass, field
from importlib.util import find_spec

from packaging.requirements import Requirement

from routetune.backends.install.machine import DRIVER_OF_CUDA, Machine
from routetune.backends.install.wheels import WHEELS, caveat, fitting
from routetune.errors import MachineError
from routetune.gpus import installed_gpus, visible_gpus
from routetune.requirements import installed_version, required, unmet

KERNELS = "cuda"  # the back end and the extra that need no TensorRT
NAMES = (*dict.fromkeys(wheels.backend for wheels in WHEELS), KERNELS)


@dataclass(frozen=True)
class Plan:
    add: list[Requirement]
    remove: list[str] = field(default_factory=list)  # first, since they have the same modules
    caveat: str = ""

    def __str__(self) -> str:
        steps = {"removes": self.remove, "installs": list(map(str, self.add))}
        return " and ".join(f"{verb} {' '.join(of)}" for verb, of in steps.items() if of)


def this_machine() -> Machine | None:
    """None where no GPU is visible."""
    installed = installed_gpus()
    return Machine.around(gpus) if installed and (gpus := visible_gpus(installed)) else None


def plan_for(backend: str, machine: Machine) -> Plan:
    """It raises MachineError where nothing can work."""
    present = {w.package for w in WHEELS if w.backend == backend and installed_version(w.package)}
    # One that is not from these wheels is the system's or a container's, and is left alone.
    if backend == KERNELS or (not present and find_spec(backend.replace("-", "_"))):
        old = [Requirement("cuda-bindings<13")] * (machine.driver < DRIVER_OF_CUDA[13])
        return Plan(unmet([*required(KERNELS), *old]))
    choices = fitting(backend, machine)
    equals = [wheels for wheels in choices if wheels.release == choices[0].release]
    wheels = next((one for one in equals if {one.package} == present), equals[0])
    (listed,) = (one for one in required(wheels.extra) if one.name.startswith(backend))
    others = unmet(one for one in required(wheels.extra) if one != listed)
    versions = f"=={wheels.release}" if wheels.release else listed.specifier
    own, note = Requirement(f"{wheels.package}{versions}"), caveat(wheels, machine)
    if present <= {wheels.package}:
        return Plan([*unmet([own]), *others], caveat=note)
    parts = (package + part for package in sorted(present) for part in ("", "-bindings", "-libs"))
    return Plan([own, *others], list(filter(installed_version, [backend, *parts])), note)


def advice(backend: str) -> str:
    """For `BackendPlugin.advice`."""
    if (machine := this_machine()) is None:
        return ""
    try:
        plan = plan_for(backend, machine)
    except MachineError as error:
        return str(error)
    command = shlex.join([sys.executable, "-m", __package__, backend])
    return f"{f'Run `{command}`, which {plan}.' if plan.add else ''} {plan.caveat}".strip()
