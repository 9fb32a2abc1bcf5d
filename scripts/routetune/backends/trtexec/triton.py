"""An engine of trtexec's in Triton's tensorrt back end, as its command line describes it."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from routetune.backends.tensorrt.triton import serving_of
from routetune.backends.triton import Delivered, Serving
from routetune.backends.triton.interface import Interface
from routetune.backends.trtexec.command import Command
from routetune.backends.trtexec.plugins import found_by_loader
from routetune.errors import ConfigError
from routetune.files import Json, file_digest
from routetune.model.graph import Port, inputs_of
from routetune.model.source import parse_model

_REFUSED = {
    "--stripWeights": "its engine has no weights until it is refitted",
    "--stripAllWeights": "its engine has no weights until it is refitted",
    "--safe": "its engine needs the safety runtime",
    "--useDLACore": "the export places no engine on a DLA",
    "--profile": "the export chooses among no optimization profiles",
    "--inputIOFormats": "its engine's tensors differ from the model's",
    "--outputIOFormats": "its engine's tensors differ from the model's",
}
_PLUGINS = ("--staticPlugins", "--plugins", "--dynamicPlugins")
# Flags that say how trtexec runs an engine, for which a config has no field.
_UNMATCHED = ("--infStreams", "--streams", "--weightStreamingBudget", "--persistentCacheRatio")
_SHAPE = re.compile(r"('[^']+'|[^,]+):(scalar|[0-9]+(?:x[0-9]+)*)(?=,|$)")


def serving_of_command(engine: Delivered, command: Command, digests: list[list[str]]) -> Serving:
    """`digests` has the path and the content of each file that the command read."""
    for flag, why in _REFUSED.items():
        if command.value(flag) is not None:
            raise ConfigError(f"A study with trtexec's {flag} cannot be exported, since {why}.")
    model, plugins = Path(command.value("--onnx") or ""), _plugins(command)
    for path, content in ((Path(path), content) for path, content in digests):
        needed = path in (model, *plugins.values())
        if needed and not (path.is_file() and file_digest(path) == content):
            raise ConfigError(
                f"{path} is missing, or has changed since it was tuned. Export from the directory "
                "of the run, or tune again."
            )
    interface = Interface(model, _shapes(command, inputs_of(parse_model(model))))
    serving = serving_of(engine, interface, plugins, command.value("--noCudaGraph") is None, [])
    notes = ["The engine loads only with the TensorRT and the GPU model that built it."]
    unmatched = (flag for flag in _UNMATCHED if command.value(flag) is not None)
    notes += [f"The config has nothing for {flag}, so the speed may differ." for flag in unmatched]
    lean = any(command.value(flag) is not None for flag in ("--versionCompatible", "--vc"))
    flags = [*serving.flags, *["--backend-config=tensorrt,version-compatible=true"] * lean]
    return replace(serving, notes=[*notes, *serving.notes], flags=flags)


def _plugins(command: Command) -> dict[str, Path]:
    values = (value for flag in _PLUGINS for value in command.values(flag))
    names, found = [n for value in values for n in value.split(",") if n], found_by_loader(command)
    paths = (found.get(name) or Path(name) for name in names)
    return {f"plugins/{number:02}-{path.name}": path for number, path in enumerate(paths)}


def _shapes(command: Command, ports: list[Port]) -> Json:
    """As in trtexec, --shapes is the profile where no flag gives one, and an open size is 1."""

    def given(flag: str) -> dict[str, str]:
        pairs = _SHAPE.findall(",".join(command.values(flag)))
        named = {name.strip("'"): shape.replace("scalar", "[]") for name, shape in pairs}
        stars = {name: shape for name, shape in named.items() if "*" in name}.items()
        matched = {p.name: shape for p in ports for k, shape in stars if fnmatchcase(p.name, k)}
        return matched | {port.name: named[port.name] for port in ports if port.name in named}

    ones = {p.name: [dim if isinstance(dim, int) else 1 for dim in p.dims or ()] for p in ports}
    usual = ones | (given("--optShapes") or given("--shapes"))
    least, most = usual | given("--minShapes"), usual | given("--maxShapes")
    return {name: {"min": least[name], "opt": usual[name], "max": most[name]} for name in usual}
