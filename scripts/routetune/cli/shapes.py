"""trtexec's spelling of shapes, `a:1x3,b:2x2`, to and from the config's."""

import re
import shlex
from collections.abc import Sequence

from routetune.errors import ConfigError
from routetune.files import Json

# The name ends at the first colon that has a whole shape after it, so it may hold colons itself.
_SIZE = r"(?:[0-9]+|(?:pow2)?\[[0-9,: ]*\])"
_ITEM = re.compile(
    rf"\s*(?P<name>'[^']+'|\"[^\"]+\"|[^,]+?):(?P<shape>scalar|{_SIZE}(?:[xX]{_SIZE})*"
    r"(?:,[0-9]+(?=,|$))*)\s*(?:,|$)"
)
_SUGGESTION = re.compile(r"^ +shapes: (\{.*\})$", re.MULTILINE)


def shapes_of(usual: Sequence[str], least: Sequence[str], greatest: Sequence[str]) -> Json:
    """A bound that is left out is the usual shape."""
    opt, low, high = _parse(usual), _parse(least), _parse(greatest)
    for name in sorted((low.keys() | high.keys()) - opt.keys()):
        raise ConfigError(f"'{name}' has a least or greatest shape, and so needs --shapes too.")
    return {
        name: {"min": low.get(name, shape), "opt": shape, "max": high.get(name, shape)}
        if name in low or name in high
        else shape
        for name, shape in opt.items()
    }


def as_option(error: str) -> str | None:
    """The option that stands for the `shapes:` line which an error suggests, if it has one."""
    if not (line := _SUGGESTION.search(error)):
        return None
    import yaml

    shapes = yaml.load(line[1], yaml.BaseLoader)
    return f"--shapes {shlex.quote(','.join(f'{name}:{dims}' for name, dims in shapes.items()))}"


def _parse(options: Sequence[str]) -> dict[str, str]:
    shapes: dict[str, str] = {}
    for text in options:
        at = 0
        while at < len(text) or not text:
            if not (item := _ITEM.match(text, at)):
                raise ConfigError(
                    f"'{text[at:]}' is not an input's name and shape, such as x:1x3x224x224."
                )
            name, at = item["name"], item.end()
            name = name[1:-1] if name[0] == name[-1] and name[0] in "'\"" else name
            if name in shapes:
                raise ConfigError(f"The shape of '{name}' is given twice.")
            shapes[name] = "[]" if item["shape"] == "scalar" else item["shape"]
    return shapes
