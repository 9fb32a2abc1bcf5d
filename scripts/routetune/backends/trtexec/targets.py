"""The files that a trtexec command writes, none of which may be one that the study reads."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from routetune.backends.trtexec.command import WRITTEN, Command
from routetune.errors import ConfigError

Target = tuple[str, Path]  # a flag, and a file that it writes
_RAW_BINDING = r".+\.(in|out)put\..*\.raw"


def targets_of(command: Command) -> Iterator[Target]:
    """Where a flag stands for a family of names, these are its members that exist."""
    for flag, _, value in (word.partition("=") for word in command.words[1:]):
        if flag == "--dumpRawBindingsToFile":
            yield from ((flag, path) for path in _matching(Path(), _RAW_BINDING))
        elif flag == "--saveDebugTensors":
            for item in value.split(","):
                pieces = item.split(":")  # both a tensor's name and a path may hold colons
                yield from ((flag, Path(":".join(pieces[at:]))) for at in range(1, len(pieces)))
        elif flag.startswith(WRITTEN) and value:
            yield flag, Path(value)
    if command.value("--saveAllEngines") is not None and (given := command.value("--saveEngine")):
        numbered = _matching(Path(given).parent, rf"{re.escape(Path(given).name)}\.iter[0-9]+")
        yield from (("--saveAllEngines", path) for path in numbered)


def check_unread(targets: Iterable[Target], read: Iterable[Path]) -> None:
    by_key = {file_key(path): path for path in read}
    for flag, path in targets:
        if source := by_key.get(file_key(path)):
            same = "" if source == path else f", which is {source}"
            raise ConfigError(
                f"{flag} would overwrite {path}{same}, a file that the study reads. "
                "Name another file."
            )


def file_key(path: Path) -> object:
    """Equal for any two names of one file, be they symbolic or hard links, or yet to be made."""
    real = Path(os.path.realpath(path))
    try:
        status = real.stat()
    except OSError:
        return real
    return status.st_dev, status.st_ino


def _matching(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob("*") if re.fullmatch(pattern, path.name))
