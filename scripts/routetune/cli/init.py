"""`routetune init`: a config to start from."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from string import Template

from routetune.axes import shape_points
from routetune.cli.options import CONFIG_FILE
from routetune.cli.shapes import shapes_of
from routetune.errors import ConfigError
from routetune.files import Json, write_text
from routetune.model.dimensions import free_names, mask_of, names_of, placeholders, sizes_in
from routetune.model.graph import Port, inputs_of
from routetune.model.shapes import Shape, resolve, written
from routetune.model.source import read_model
from routetune.report.console import say

_CONFIG = Template("""\
# Run this with: $command
# Paths are relative to the directory that you run it in.
model: $model

# An input takes one shape, a range such as {min: 1x8, opt: 1x128, max: 4x256}, or a list of
# sizes such as "[1,8]x128", which tunes each.
shapes:
$shapes

# Real samples, a file each. Some hundreds are best, since the accuracy that is claimed rests on
# them. Without them, inputs are generated. To write one:
#   numpy.savez("samples/0.npz", **{$arrays})
# An entry is a file, a folder of them, or a glob such as "samples/*.npz".
# inputs: [samples]

# With real samples and a threshold, lower precision is tried too. The threshold is the largest
# loss, where 0 means equal. For a classifier or a language model, top1 (the share of rows whose
# top class changes) and kl (the divergence of their distributions) say more than cos.
# accuracy: {algorithm: cos, threshold: 0.01}

# auto is tensorrt where an NVIDIA GPU is visible, and onnxruntime elsewhere.
backend: auto

# Or one of trtexec's searches: fast, full, mixed, mixed-fast.
search: auto

# The knobs to vary, as "-a=[on|off] -b=2". `routetune knobs` lists them. Left empty, it is all
# that are safe.
routes:

# Left empty, the search ends when it has no more to gain.
budget:
  builds:
  seconds:
""")


def write_config(model: str, options: Sequence[str], output: Path, force: bool) -> None:
    if output.exists() and not force:
        raise ConfigError(f"{output} exists. Name another with --output, or add --force.")
    onnx_model, files = read_model(model)
    if output.resolve() in map(Path.resolve, files):
        raise ConfigError(f"{output} is the model itself. Name another file with --output.")
    ports, given = inputs_of(onnx_model), shapes_of(options, [], [])
    lines, unset = (_by_dimension if _is_tied(ports, given) else _by_input)(ports, given)
    command = shlex.join(["routetune", "tune", *([] if output == CONFIG_FILE else _named(output))])
    text = _CONFIG.substitute(
        command=" ".join(command.splitlines()),
        model=_quoted(model),
        shapes="\n".join(lines),
        arrays=", ".join(f"{json.dumps(port.name)}: ..." for port in ports),
    )
    write_text(output, text)
    names = ", ".join(f"'{name}'" for name in unset) if len(unset) < 6 else f"{len(unset)} inputs"
    first = f"Set the sizes that you will serve for {names}, then run" if names else "Run"
    say(f"Wrote {output}. {first}: {command}")


def _named(output: Path) -> list[str]:
    return [str(output)] if output.suffix in (".yaml", ".yml") else ["--configfile", str(output)]


def _is_tied(ports: Sequence[Port], given: Json) -> bool:
    """Whether sizes must be kept in step, which an entry for each input would leave to the user."""
    dims = {dim for port in ports for dim in port.dims or () if isinstance(dim, str)}
    named = given.keys() - {port.name for port in ports}
    tied = bool(named or mask_of(ports)) or dims != set(names_of(ports))
    return tied and ("?" not in dims or bool(named))


def _settled(ports: Sequence[Port], given: Json) -> dict[str, Shape]:
    """The usual shape of each input that `given` settles. It refuses sizes that do not fit."""
    profiles = [resolve(ports, one, [], partly=True) for one in shape_points(given).values()]
    return {name: profile["opt"] for name, profile in profiles[0].items()}


def _by_input(ports: Sequence[Port], given: Json) -> tuple[list[str], list[str]]:
    """The lines under `shapes:`, and the names of those that have a placeholder."""
    settled = _settled(ports, given)
    shapes = placeholders(ports, settled)
    unset = [port.name for port in ports if port.name not in settled and port.dims != ()]
    lines = [_line(port, given, shapes[port.name], port.name in unset) for port in ports]
    if (mask := mask_of(ports)) and mask.port.name in unset:
        lines.append("  # The mask must be as long as the past and the new tokens together.")
    return lines, unset


def _by_dimension(ports: Sequence[Port], given: Json) -> tuple[list[str], list[str]]:
    """The same, with an entry for each dimension, which all the inputs follow."""
    own = {port.name: given[port.name] for port in ports if port.name in given}
    learned = sizes_in(ports, _settled(ports, own))
    unset = [name for name in free_names(ports) if name not in given and name not in learned]
    sizes = dict.fromkeys(unset, 1)
    settled = _settled(ports, given | sizes)
    if (mask := mask_of(ports)) and mask.terms[0] in sizes and mask.port.name in settled:
        tokens = placeholders(ports, settled)[mask.tokens.name][1]  # a given mask sets the past
        sizes[str(mask.terms[0])] = max(settled[mask.port.name][1] - tokens, 0)
    shapes = placeholders(ports, settled)
    lines = ["  # A dimension's name sets it in every input. It takes a size, or min, opt and max."]
    lines += [f"  {_quoted(name)}: {_shape(given[name])}" for name in given if name not in own]
    lines += [f"  {_quoted(name)}: {sizes[name]}  # put your size" for name in unset]
    lines += [_line(port, given, shapes[port.name], port.name not in settled) for port in ports]
    return lines, unset


def _shape(given: str) -> str:
    return given if re.fullmatch(r"0|[1-9][0-9]*", given) else _quoted(given)


def _line(port: Port, given: Json, sizes: Shape, is_open: bool) -> str:
    name, dims = _quoted(port.name), port.dims
    takes = " x ".join(" ".join(str(dim).split()) for dim in dims or ()) or "a scalar"
    note = f"{port.dtype}, {'of any rank' if dims is None else takes}"
    if port.name in given:
        return f"  {name}: {_quoted(given[port.name])}  # {note}"
    if dims is None:
        return f"  # {name}: 1x1  # {note}: give its shape"
    shape = written(sizes)
    if is_open and dims:
        return f"  {name}: {_quoted(shape)}  # {note}: put your sizes for the open ones"
    if any(isinstance(dim, str) for dim in dims):
        return f"  # {name} ({note}) takes its sizes from the other inputs"
    return f"  {name}: {_quoted(shape)}  # {note}"


def _quoted(text: str) -> str:
    """YAML would read 0x10 as a number and `on` as true. It also takes JSON's strings."""
    words = r"y|n|yes|no|on|off|true|false|null"
    plain = re.fullmatch(rf"(?!({words})$)[a-z_/][\w./-]*|[1-9]\d*(x\d+)+", text, re.I | re.A)
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())
