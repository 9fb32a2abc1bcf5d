"""A kernel's source as one text, so that a study's identity covers its headers too."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from routetune.files import read_user_text

# Comments and strings are matched only so that nothing inside them is.
_INCLUDE = re.compile(
    r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"'
    r'|^[ \t]*#[ \t]*include[ \t]*(?:"(?P<own>[^"\n]+)"|<(?P<listed>[^>\n]+)>)',
    re.MULTILINE | re.DOTALL,
)
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


class Source:
    """Headers that are not beside their file or in `folders` are left to the compiler."""

    def __init__(self, path: Path, folders: Sequence[Path]) -> None:
        self._folders = folders
        self.files: dict[Path, str] = {}
        self.text = self._expanded(path, ())

    def _expanded(self, path: Path, within: tuple[Path, ...]) -> str:
        text = read_user_text(path)
        real = path.resolve()
        self.files[real] = text

        def inline(match: re.Match[str]) -> str:
            name = match["own"] or match["listed"]
            folders = [path.parent, *self._folders] if match["own"] else self._folders
            found = [folder / name for folder in folders if name and (folder / name).is_file()]
            if not found:
                return match[0]
            if found[0].resolve() in (*within, real):
                return ""
            resumed = _line(text.count("\n", 0, match.start()) + 1, path)
            return f"{self._expanded(found[0], (*within, real))}\n{resumed}"

        body, once = _ONCE.subn("", _INCLUDE.sub(inline, text))
        if not once:
            return f"{_line(1, path)}{body}"
        guard = f"ROUTETUNE_ONCE_{list(self.files).index(real)}"
        return f"#ifndef {guard}\n#define {guard}\n{_line(1, path)}{body}\n#endif"


def _line(number: int, path: Path) -> str:
    return f"#line {number} {json.dumps(path.name, ensure_ascii=False)}\n"


def with_defines(text: str, defines: Mapping[str, str]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in defines.items()) + text
