"""Writes and removes result files, and never one that is the user's.

Each file has a receipt under `.written/`, with the digest of what was written. So a file is ours
by its content, wherever the results are copied to. A receipt is written before its file, and holds
the old digest until the new file is in place, which leaves no moment at which a kill would disown
either. Files are replaced one by one and folders never are, so any folder may be a link.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from routetune.errors import ConfigError, MachineError
from routetune.files import Json, file_digest, made_once, read_json_if_whole, write_json, write_text

RECEIPTS = ".written"
_SUFFIX = ".receipt"


class Written:
    """Names are relative to the folder, and `reading` has the real paths of the run's inputs.

    `recognised` gives the digests of our files in a folder that has no receipts yet.
    """

    def __init__(
        self,
        folder: Path,
        recognised: Callable[[Path], Mapping[str, str]],
        reading: Collection[Path] = (),
    ) -> None:
        self.folder, self._recognised, self._reading = folder, recognised, reading

    def adopt(self) -> None:
        """Gives receipts to a folder that has none, once. What comes into it later is foreign."""

        def fill(draft: Path) -> None:
            for name, content in self._recognised(self.folder).items():
                write_json(draft / f"{name}{_SUFFIX}", {"sha256": [content]})

        self.folder.mkdir(parents=True, exist_ok=True)
        made_once(self.folder / RECEIPTS, fill)

    def claim(self, name: str) -> None:
        """For a file that is proven to be ours in another way."""
        self._note(name, [file_digest(self.folder / name)])

    def names(self, under: str = "") -> list[str]:
        """Of the files that were written, whatever has become of them."""
        receipts = self.folder / RECEIPTS
        if not receipts.is_dir():
            return [n for n in self._recognised(self.folder) if Path(n).is_relative_to(under)]
        found = (receipts / under).rglob(f"*{_SUFFIX}")
        return sorted(str(path.relative_to(receipts)).removesuffix(_SUFFIX) for path in found)

    def owns(self, name: str) -> bool:
        path, receipt = self.folder / name, self._receipt(name)
        if receipt is None or path.is_symlink() or not path.is_file():
            return False
        return file_digest(path) in receipt["sha256"] or _is_cut_off(path, receipt.get("copy_of"))

    def check(self, names: Iterable[str]) -> None:
        """Refuses the first that could not be written without a loss to the user."""
        for name in names:
            path = self.folder / name
            for folder in path.parents:
                if os.path.lexists(folder) and not folder.is_dir():
                    raise ConfigError(f"{folder} is not a folder, or a link to one. Move it away.")
            if not os.path.lexists(path):
                continue
            if self._is_read(path):
                raise ConfigError(
                    f"{path} is an input of this run, whose results would replace it. "
                    "Give the study another name, or use a copy that is kept elsewhere."
                )
            if not self.owns(name):
                known = self._receipt(name)
                why = "was changed after it was written" if known else "is not from an earlier run"
                raise ConfigError(f"{path} {why}, and this run would replace it. Move it away.")

    def write(self, name: str, text: str) -> None:
        content = hashlib.sha256(text.encode()).hexdigest()
        if self._has(name, content):
            return
        self.check([name])
        earlier = self._digests(name)
        self._note(name, [content, *earlier])
        write_text(self.folder / name, text)
        if earlier:
            self._note(name, [content])

    def replace(
        self,
        files: Mapping[str, Path],
        stale: Iterable[str] = (),
        known: Mapping[str, str] | None = None,
        kept: Mapping[str, Path] | None = None,
    ) -> None:
        """Copies in files that belong together. `known` has digests that they must have, and `kept`
        has lasting copies, by which a file that is later cut off is still known as ours.

        Old and new are never there at once, and the last of `files` is there only while all are.
        """
        digests = {name: (known or {}).get(name) or file_digest(at) for name, at in files.items()}
        new = [name for name in files if not self._has(name, digests[name])]
        stale = [name for name in stale if name not in files]
        if new or stale:
            new = list(dict.fromkeys([*new, *list(files)[-1:]]))
        self.check(new)
        origins = {**files, **(kept or {})}
        try:
            # All is copied first, so that a full disk leaves the old files whole.
            earlier = {name: self._digests(name) for name in new}
            for name in new:
                self._note(name, [digests[name], *earlier[name]], origins[name])
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                self._arriving(name).unlink(missing_ok=True)
                shutil.copy(files[name], self._arriving(name))
                if file_digest(self._arriving(name)) != digests[name]:
                    raise MachineError(f"{files[name]} changed before it was copied. Run again.")
            self.check(new)  # copying may have taken minutes
            for name in reversed(new):
                (self.folder / name).unlink(missing_ok=True)
            self.remove(stale)
            for name in new:
                self._arriving(name).rename(self.folder / name)
                # If the job fails after all, Snakemake puts back the old file of a declared output.
                old = earlier[name] if name.endswith("/manifest.json") else []
                self._note(name, [digests[name], *old], origins[name])
        finally:
            for name in files:  # with any that a killed run left
                self._arriving(name).unlink(missing_ok=True)

    def remove(self, names: Iterable[str]) -> None:
        """One that the user has changed stays, and is the user's from now on."""
        for name in names:
            path = self.folder / name
            if self._receipt(name) is None or self._is_read(path):
                continue
            self.adopt()
            if self.owns(name):
                path.unlink()
                if len(Path(name).parts) > 2:  # a folder such as best/plugins is ours too
                    with suppress(OSError):
                        path.parent.rmdir()
            self._arriving(name).unlink(missing_ok=True)
            self._receipt_file(name).unlink(missing_ok=True)

    def _has(self, name: str, content: str) -> bool:
        return (self.folder / name).is_file() and file_digest(self.folder / name) == content

    def _is_read(self, path: Path) -> bool:
        return bool(self._reading) and Path(os.path.realpath(path)) in self._reading

    def _arriving(self, name: str) -> Path:
        """Beside its place, since that may be on another file system. A later run finds it."""
        path = self.folder / name
        return path.with_name(f".{path.name}.routetune-arriving")

    def _receipt_file(self, name: str) -> Path:
        return self.folder / RECEIPTS / f"{name}{_SUFFIX}"

    def _receipt(self, name: str) -> Json | None:
        if not (self.folder / RECEIPTS).is_dir():
            content = self._recognised(self.folder).get(name)
            return {"sha256": [content]} if content else None
        return read_json_if_whole(self._receipt_file(name))

    def _digests(self, name: str) -> list[str]:
        """Of the file that is there now, which `check` has passed."""
        return [file_digest(self.folder / name)] if (self.folder / name).exists() else []

    def _note(self, name: str, digests: list[str], copy_of: Path | None = None) -> None:
        self.adopt()
        origin = {"copy_of": os.path.relpath(copy_of)} if copy_of else {}
        write_json(self._receipt_file(name), {"sha256": digests} | origin)


def _is_cut_off(path: Path, copy_of: str | None) -> bool:
    """What a crash or a broken transfer leaves of our file has nothing of the user's in it."""
    size, original = path.stat().st_size, Path(copy_of or path)
    if original.is_file() and 0 < size < original.stat().st_size:
        with path.open("rb") as rest, original.open("rb") as whole:
            return all(b == whole.read(len(b)) for b in iter(lambda: rest.read(1 << 20), b""))
    return not size or (path.suffix == ".json" and _ends_early(path.read_text(errors="replace")))


def _ends_early(text: str) -> bool:
    """Whether it is the beginning of one of our documents, which all open with their format."""
    opening = "".join(text[:20].split())[:9]
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        at_end = error.msg.startswith("Unterminated") or not {*text[error.pos :]} & {*",}]"}
        return at_end and error.msg != "Extra data" and '{"format"'.startswith(opening)
    return False
