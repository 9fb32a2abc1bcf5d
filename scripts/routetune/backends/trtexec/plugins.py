"""The plugins that trtexec leaves to the dynamic loader to find."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from routetune.backends.trtexec.command import Command, is_file

_FLAGS = (
    *("--staticPlugins", "--plugins", "--dynamicPlugins", "--setPluginsToSerialize"),
    *("--safetyPlugins", "--leanDLLPath"),
)


def found_by_loader(command: Command) -> dict[str, Path | None]:
    """The file behind each plugin that no flag gives the path of, or None where there is none."""
    found: dict[str, Path | None] = {}
    for value in (value for flag in _FLAGS for value in command.values(flag)):
        # A safety plugin has its creators in brackets after it.
        for name in value.partition("[")[0].split(","):
            if name and "/" not in name:
                path = _locate(name, command.program())
                # A file of that name here already counts among those that the flags name.
                if not is_file(name) or (path and not path.samefile(name)):
                    found[name] = path
    for name in filter(None, re.split(r"[: ]", os.environ.get("LD_PRELOAD", ""))):
        path = Path(name) if "/" in name else _locate(name, command.program())
        # Allocators and profilers are preloaded too, and have nothing to do with the engine.
        if path and is_file(str(path)) and b"nvinfer" in path.read_bytes():
            found[name] = path
    return found


def _locate(name: str, program: Path | None) -> Path | None:
    if program and (path := _ask_loader(name, program)):
        return path
    # The loader may not answer: a cluster's login node can be of another architecture.
    listed = os.environ.get("LD_LIBRARY_PATH")
    paths = (Path(folder, name) for folder in (re.split("[:;]", listed) if listed else ()))
    return next((path for path in paths if is_file(str(path))), None)


def _ask_loader(name: str, program: Path) -> Path | None:
    """As ldd does, so no code runs. It knows the program's RPATH, its own cache and their order."""
    with suppress(OSError, subprocess.TimeoutExpired):
        trace = subprocess.run(
            [program.absolute()],
            env=os.environ | {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": name},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
        line = rf"^\s*{re.escape(name)} => (.+) \(0x[0-9a-f]+\)$"
        if match := re.search(line, os.fsdecode(trace.stdout), re.MULTILINE):
            return Path(match[1])
    return None
