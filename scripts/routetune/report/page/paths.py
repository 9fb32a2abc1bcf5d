"""Takes the user's absolute paths out of any text, since the page is made to be sent to others."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any

# ONNX exporters name tensors /like/this too. So a path must begin at a folder that is here or is
# usual on other machines, or else end in a file's suffix.
_USUAL = re.compile(
    r"/(home\w*|[Uu]sers?|root|tmp|scratch\w*|mnt|media|data|work|workspace|opt|usr|var|srv"
    r"|private|Volumes|nfs|lustre|gpfs|projects?)/"
)
_SUFFIX = re.compile(r"\.(?!weight$|bias$)[A-Za-z]\w*(\.\d+)*$")
_START = re.compile(r"(?:\.\./)+|/")
_WORD_BEFORE = re.compile(r"(?<!file:/)/$|[\w.~…})\]]$")
_FLAG_BEFORE = re.compile(r"(?:(?:^|\s)-[A-Za-z]|\x1b\[[\d;]*m|\\[nt]|\.\.\.)$")
_REST = re.compile(r"[^\s'\"`<>|,;:()\[\]]*(?<!\.)")


class Paths:
    """What is in the working directory becomes relative, and of the rest only the name stays."""

    def __init__(self) -> None:
        self._here, self._home = Path.cwd(), Path.home()
        self._own = {str(self._here), str(self._home)} - {"/"}
        self._text, self._is_folder = cache(self._hide), cache(os.path.isdir)

    def hidden(self, value: Any) -> Any:
        """Text, or a document with text anywhere in it."""
        if type(value) is str:
            return self._text(value) if "/" in value else value
        if type(value) is dict:
            return {self.hidden(key): self.hidden(item) for key, item in value.items()}
        return [self.hidden(item) for item in value] if type(value) is list else value

    def _hide(self, text: str) -> str:
        pieces, done = [], 0
        for start in _START.finditer(text):
            if start.start() >= done and (end := self._end(text, start)):
                pieces += [text[done : start.start()], self._shown(text[start.start() : end])]
                done = end
        return "".join([*pieces, text[done:]])

    def _end(self, text: str, start: re.Match[str]) -> int | None:
        """Of the path that starts there, if one does."""
        at, end, folders = start.start(), start.end(), 0
        # A folder's name may hold spaces and quotes, so the file system says how far they go.
        while (slash := text.find("/", end, end + 256)) > end and self._is_folder(text[at:slash]):
            end, folders = slash + 1, folders + 1
        known = [len(own) for own in self._own if text.startswith(own, at)]
        end = max([end, *(at + length for length in known)])
        if rest := _REST.match(text, end):
            end = rest.end()
        path, before = text[at:end], text[max(0, at - 16) : at]
        if _WORD_BEFORE.search(before) and not _FLAG_BEFORE.search(before):
            return end if folders > 1 and known else None
        if start[0] != "/":  # a relative path that climbs far spells out an absolute one
            return end if start[0].count("/") > 1 or len(self._here.parts) < 3 else None
        named = path.count("/") > 1 and not path.startswith("//") and _SUFFIX.search(path)
        return end if folders or known or named or _USUAL.match(path) else None

    def _shown(self, path: str) -> str:
        full = Path(os.path.normpath(self._here / path))
        if full.is_relative_to(self._here) and str(self._here) in self._own:
            return str(full.relative_to(self._here))
        return "~" if full == self._home else f"…/{full.name}"
