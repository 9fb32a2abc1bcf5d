"""Reading, hashing and atomically writing files."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import msgspec

from routetune.errors import ConfigError

Json = dict[str, Any]
Stamps = dict[str, list[int] | None]
Record = TypeVar("Record")
_LFS_POINTER = b"version https://git-lfs"


def token() -> str:
    """A name part that no other writer, on any node, will pick."""
    return os.urandom(6).hex()


def is_token(name: str) -> bool:
    return re.fullmatch("[0-9a-f]{12}", name) is not None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, and renames it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{token()}.{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def made_once(folder: Path, make: Callable[[Path], object]) -> Path:
    """Has `make` fill the folder, unless this job or another has done so."""
    if not folder.is_dir():
        with TemporaryDirectory(dir=folder.parent, prefix=".") as temporary:
            (draft := Path(temporary) / folder.name).mkdir()
            make(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.is_dir():  # or else another job was quicker
                    raise
    return folder


def remove_folder(folder: Path) -> None:
    """Renames it first, so that nobody finds it half removed."""
    hidden = folder.with_name(f".{token()}")
    with suppress(FileNotFoundError):
        folder.rename(hidden)
        shutil.rmtree(hidden, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def json_text(content: object, indent: int | None = None) -> str:
    return json.dumps(content, indent=indent, allow_nan=False) + "\n"


def write_json(path: Path, content: object, indent: int | None = None) -> None:
    write_text(path, json_text(content, indent))


def read_json(path: Path) -> Json:
    content: Json = json.loads(path.read_bytes())
    return content


def read_json_if_whole(path: Path) -> Json | None:
    """The object in a file, or None where the file is missing, cut off or holds something else."""
    try:
        content = read_json(path)
    except (FileNotFoundError, ValueError):
        return None
    return content if isinstance(content, dict) else None


def write_record(path: Path, record: object) -> None:
    """A dataclass, as JSON."""
    write_json(path, msgspec.to_builtins(record))


def read_record(path: Path, kind: type[Record]) -> Record | None:
    """None where the file is missing or damaged, or another release has written it."""
    try:
        return msgspec.convert(read_json_if_whole(path), kind)
    except msgspec.ValidationError:
        return None


def read_user_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error


def read_user_bytes(path: Path, most: int = -1) -> bytes:
    """Refuses what a clone without Git LFS leaves in place of a large file."""
    try:
        with path.open("rb") as stream:
            if stream.peek(len(_LFS_POINTER)).startswith(_LFS_POINTER):
                raise ConfigError(f"{path} is only a Git LFS pointer. Run `git lfs pull`.")
            return stream.read(most)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error


def digest(content: object) -> str:
    """A short, stable name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def file_stamp(path: Path) -> list[int] | None:
    """Changes whenever the file does, even where a copy kept the size and modification time."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def stamps_of(paths: Iterable[Path]) -> Stamps:
    return {str(path): file_stamp(path) for path in paths}


def first_changed(stamps: Stamps) -> str | None:
    return next((path for path, was in stamps.items() if file_stamp(Path(path)) != was), None)


def digests_of(paths: Iterable[Path | str]) -> dict[str, str]:
    """Of those that exist. For a rule's outputs, whose stamps Snakemake changes after the job."""
    return {str(path): file_digest(Path(path)) for path in paths if Path(path).is_file()}
