"""Expands the folders and globs among `inputs` and `references` into one entry for each sample."""

import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from routetune.config import Entry, Settings
from routetune.errors import ConfigError
from routetune.files import digest

MOST_SAMPLES = 100_000
_SUFFIXES = (".npz", ".npy", ".pb", ".bin", ".dat", ".raw")
_TEST_DATA = re.compile(r"(input|output)_[0-9]+\.pb")


def listed(entries: Sequence[Entry]) -> list[Entry]:
    found = [one for entry in entries for one in _expanded(entry)]
    if len(found) > MOST_SAMPLES:
        raise ConfigError(f"There are {len(found):,} samples, and {MOST_SAMPLES:,} is the most.")
    return found


def listing_digest(settings: Settings) -> str:
    """Changes when a sample comes into a folder or a glob, or leaves it."""
    return digest([listed(settings.inputs), listed(settings.references)])


def _expanded(entry: Entry) -> Iterator[Entry]:
    if isinstance(entry, str):
        yield from _paths(entry)
        return
    # Each input may have a folder or a glob of its own, and their files pair up in order.
    lists = {name: _paths(given) for name, given in entry.items() if isinstance(given, str)}
    several = {name: paths for name, paths in lists.items() if paths != [entry[name]]}
    if len(set(map(len, several.values()))) > 1:
        counts = ", ".join(f"{len(paths)} for '{name}'" for name, paths in several.items())
        raise ConfigError(f"The numbers of files differ, so they do not pair up: {counts}.")
    for paths in zip(*several.values(), strict=True) if several else [()]:
        yield entry | dict(zip(several, paths, strict=True))


def _paths(entry: str) -> list[str]:
    """A name that exists is never taken for a pattern."""
    path = Path(entry).expanduser()
    if path.is_dir():
        return _in_folder(path)
    if path.exists() or not glob.has_magic(entry):
        return [entry]
    matches = _in_order(list(map(Path, glob.glob(str(path), recursive=True))))  # noqa: PTH207
    if not (samples := [str(one) for one in matches if one.is_file() or _is_test_data(one)]):
        raise ConfigError(f"No file matches {entry}.")
    return samples


def _in_folder(folder: Path) -> list[str]:
    """Its sets of ONNX test data, or else its files of arrays. Hidden ones are left out."""
    if _is_test_data(folder):
        return [str(folder)]
    paths = _in_order([path for path in folder.iterdir() if not path.name.startswith(".")])
    files = [path for path in paths if path.suffix.lower() in _SUFFIXES and not path.is_dir()]
    if not (samples := list(filter(_is_test_data, paths)) or files):
        raise ConfigError(
            f"{folder} holds no samples. They are {', '.join(_SUFFIXES)} files or ONNX test data. "
            f"For those in its subfolders, write {folder}/**/*.npz."
        )
    return list(map(str, samples))


def _is_test_data(path: Path) -> bool:
    return path.is_dir() and any(_TEST_DATA.fullmatch(one.name) for one in path.iterdir())


def _in_order(paths: list[Path]) -> list[Path]:
    """Numbers count as numbers, so 2.npz comes before 10.npz."""

    def key(path: Path) -> tuple[list[str | int], Path]:
        pieces = re.split(r"([0-9]+)", str(path))
        return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path

    return sorted(paths, key=key)
