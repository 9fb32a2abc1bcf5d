"""Whether a cache's rows were measured on what the study has now."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Final, TypedDict

from routetune.backends.base import Workload
from routetune.backends.trtexec.cache import Cache
from routetune.errors import ConfigError

# Keys of the header. trtexec reads only those that it knows, and appends to the file.
ORIGIN, OUR_ROWS = "routetune_origin", "routetune_rows"
ANEW = "Start the sweep again, without --continue"
_SETTING: Final = ("device", "tensorrt", "plugins")


class Origin(TypedDict):
    sha256: list[str]  # of each file that the command reads
    device: str | None
    tensorrt: str | None
    plugins: str | None


def origin_of(workload: Workload, environment: Mapping[str, str]) -> Origin:
    digests = [digest for _, digest in workload.details["digests"]]
    device, tensorrt, plugins = map(environment.get, _SETTING)
    return Origin(sha256=digests, device=device, tensorrt=tensorrt, plugins=plugins)


def check_origin(cache: Cache, path: Path, workload: Workload, now: Origin) -> None:
    """Digests answer for the rows that routetune wrote, and dates for those that trtexec did."""
    names = [name for name, _ in workload.details["digests"]]
    then, ours = cache.header.get(ORIGIN), cache.header.get(OUR_ROWS)
    if then is not None:
        _check_content(then, now, names, path)
    if then is not None and isinstance(ours, int) and len(cache.rows) <= ours:
        return
    written = path.stat().st_mtime_ns
    for name in names if cache.rows else ():
        if max(_changes(Path(name).absolute(), path.resolve())) > written:
            raise ConfigError(
                f"{name} is newer than {path}, or was put in its place since, so the timings may "
                f"be of another model. {ANEW}, or touch the cache if the content is the same."
            )


def _check_content(then: object, now: Origin, names: list[str], path: Path) -> None:
    if not isinstance(then, dict) or not isinstance(then.get("sha256"), list):
        raise ConfigError(f"{path} has no valid {ORIGIN}. {ANEW}.")
    for name, before, after in zip_longest(names, then["sha256"], now["sha256"]):
        if before != after:
            what = f"{name} is not the file" if name else "A file is missing"
            raise ConfigError(f"{what} that the timings in {path} were measured with. {ANEW}.")
    for key in _SETTING:
        if then.get(key) != now[key]:
            raise ConfigError(
                f"{path} has {key} '{then.get(key)}', but this run has '{now[key]}', and their "
                f"timings must not mix. {ANEW}."
            )


def _changes(path: Path, cache: Path) -> Iterator[int]:
    """When the file, and each link and folder on the way to it, last became what it is.

    A copy or a move can keep an old modification time, but nobody can set the time of change.
    """
    status = path.stat()
    yield max(status.st_ctime_ns, status.st_mtime_ns)
    waiting, seen = [path], set[Path]()
    while waiting:
        for step in {(last := waiting.pop()), *last.parents} - seen:
            seen.add(step)
            with suppress(OSError):
                status = step.lstat()
                if step.is_symlink():
                    yield status.st_ctime_ns
                    waiting.append(step.parent.resolve() / step.readlink())
                # A new entry sets both of a folder's times, and a move only the one.
                elif status.st_ctime_ns != status.st_mtime_ns and not _holds(step, cache):
                    yield status.st_ctime_ns


def _holds(folder: Path, cache: Path) -> bool:
    """Such a folder cannot have been swapped without the cache."""
    return cache.is_relative_to(folder.resolve())
