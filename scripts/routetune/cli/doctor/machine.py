"""The doctor's checks that belong to no back end."""

import platform
import re
import shlex
import shutil
import sys
from collections import Counter

from routetune.cli.doctor.finding import Finding, Status
from routetune.errors import MachineError
from routetune.gpus import listed_gpus, visible_gpus
from routetune.programs import output_of
from routetune.requirements import required, unmet

_SLURM_SECONDS = 20


def packages() -> Finding:
    python = f"Python {platform.python_version()} on {platform.machine()}"
    if not (missing := list(map(str, unmet(required())))):
        return Finding("packages", Status.OK, f"{python} has all that routetune requires.")
    command = shlex.join([sys.executable, "-m", "pip", "install", *missing])
    text = f"{python} lacks {', '.join(missing)}."
    return Finding("packages", Status.FAILED, text, f"Run `{command}`.")


def driver() -> Finding:
    if not shutil.which("nvidia-smi"):
        return Finding("driver", Status.SKIPPED, "nvidia-smi is not on the PATH.")
    try:
        installed = listed_gpus()
    except MachineError as error:
        if "No devices were found" not in str(error):
            fix = "If NVIDIA's driver was updated, reboot. Otherwise install it again."
            return Finding("driver", Status.FAILED, str(error), fix)
        installed = []
    if not installed:
        return Finding("driver", Status.SKIPPED, "nvidia-smi lists no GPU.")
    version, visible = f"Version {installed[0].driver}", visible_gpus(installed)
    if not visible:
        return Finding(
            "driver", Status.SKIPPED, f"{version}, but CUDA_VISIBLE_DEVICES lists no GPU."
        )
    if unknown := [gpu.id for gpu in visible if not gpu.name]:
        text = f"CUDA_VISIBLE_DEVICES has {', '.join(unknown)}, which nvidia-smi does not list."
        return Finding("driver", Status.FAILED, text, "Take its ids from `nvidia-smi -L`.")
    models = (f"{count} x {name}" for name, count in Counter(g.name for g in visible).items())
    return Finding("driver", Status.OK, f"{version}, with {', '.join(models)}.")


def slurm() -> Finding:
    """It submits nothing."""
    if not shutil.which("sbatch"):
        return Finding("SLURM", Status.SKIPPED, "sbatch is not on the PATH.")
    try:
        listed = output_of(["sinfo", "--noheader", "--format=%G"], _SLURM_SECONDS)
    except MachineError as error:
        if "configuration source" in str(error):
            return Finding("SLURM", Status.SKIPPED, "It is installed, but belongs to no cluster.")
        fix = "Run this on a login node, or ask whoever runs the cluster."
        return Finding("SLURM", Status.FAILED, str(error), fix)
    types = ", ".join(sorted(set(re.findall(r"\bgpu:([^:,(\s]+):\d", listed))))
    gpus = "GPUs of no named type" if "gpu:" in listed else "no GPUs"
    text = f"The cluster has {f'these types for `devices`: {types}' if types else gpus}."
    try:
        output_of(["sacct", "--noheader", "--starttime=now"], _SLURM_SECONDS)
    except MachineError:
        fix = "sacct does not answer, so give Snakemake `--slurm-status-command squeue`."
        return Finding("SLURM", Status.OK, text, fix)
    return Finding("SLURM", Status.OK, text)
