"""Compiles CUDA source. It needs the toolkit, but no GPU."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from routetune.errors import MachineError, RouteError
from routetune.files import digest, replacing


def version() -> str:
    text = _nvcc(["--version"]).stdout
    found = re.search(r"\bV([0-9.]+)", text)
    if found is None:
        raise MachineError(f"nvcc does not tell its version: {text.strip()}")
    return found[1]


def cubin(source: str, architecture: str, options: Sequence[str], cache: Path) -> bytes:
    """Compiled once for all the jobs that share the folder `cache`."""
    path = cache / f"{digest([source, architecture, list(options)])}.cubin"
    if not path.is_file():
        with TemporaryDirectory() as name, replacing(path) as temporary:
            folder = Path(name)
            (folder / "kernel.cu").write_text(source, encoding="utf-8")
            arguments = ["--cubin", f"-arch={architecture}", *options, "-o", "kernel.cubin"]
            done = _nvcc([*arguments, "kernel.cu"], folder)
            if done.returncode:
                raise RouteError(f"The kernel does not compile:\n{done.stdout.strip()}")
            print(done.stdout, end="")
            temporary.write_bytes((folder / "kernel.cubin").read_bytes())
    return path.read_bytes()


def _nvcc(arguments: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["nvcc", *arguments],
            cwd=folder,
            # nvcc hands its paths to a shell, so it is given none that it did not make up itself.
            env=os.environ | {"TMPDIR": "."} if folder else None,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise MachineError(
            f"nvcc does not start ({error.strerror}). Put the CUDA toolkit's bin folder on PATH."
        ) from error
