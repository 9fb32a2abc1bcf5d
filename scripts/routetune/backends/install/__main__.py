"""Installs what a back end needs on this machine, into the environment that runs this."""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from routetune.backends.install import pycuda
from routetune.backends.install.plan import NAMES, Plan, plan_for, this_machine
from routetune.errors import MachineError


def install(backend: str) -> None:
    if (machine := this_machine()) is None:
        print(f"routetune: no NVIDIA GPU is visible, so {backend} is not installed.")
        return
    plan = plan_for(backend, machine)
    if plan.caveat:
        print(f"routetune: {plan.caveat}")
    if plan.add:
        _carry_out(plan)


def _carry_out(plan: Plan) -> None:
    compiled = [str(one) for one in plan.add if one.name == "pycuda"]
    library = pycuda.check_tools() if compiled else None
    print(f"routetune: this {plan}. It may take some minutes.", flush=True)
    if library:
        with TemporaryDirectory(prefix="routetune-") as name:
            _pip("install", "--no-deps", "--target", name, *pycuda.HEADERS)
            # This build has no cuRAND, so pip must not keep it for other environments.
            _pip("install", "--no-cache-dir", pycuda.build_option(Path(name), library), *compiled)
    if plan.remove:
        _pip("uninstall", "--yes", *plan.remove)
    _pip("install", *map(str, plan.add))


def _pip(command: str, *arguments: str) -> None:
    if subprocess.run([sys.executable, "-m", "pip", command, "--quiet", *arguments]).returncode:
        raise MachineError(f"pip {command} failed, for the reason above.")


def main() -> None:
    parser = argparse.ArgumentParser(f"python -m {__package__}", description=__doc__)
    parser.add_argument("backend", nargs="?", choices=NAMES, default=NAMES[0])
    try:
        install(parser.parse_args().backend)
    except MachineError as error:
        sys.exit(f"routetune: {error}\nTo tune on the CPU instead, set CUDA_VISIBLE_DEVICES=-1.")


if __name__ == "__main__":
    main()
