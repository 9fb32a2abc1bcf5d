"""Checks the config's `kernel`, and writes its source and arrays for the trials."""

import re
from dataclasses import asdict
from pathlib import Path

from routetune.backends.base import Workload
from routetune.backends.kernel.arguments import Arguments
from routetune.backends.kernel.description import LOCAL_NAMES, Kernel, is_whole
from routetune.backends.kernel.source import Source
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import Json, digest, write_text

_FOR_MODELS = ("model", "inputs", "values", "references", "plugins", "knob_file", "mix")
_BRINGS_IN_FILES = re.compile(r"(^|\s)(-I|-include|-isystem|--include-path|--pre-include)")
# Starting a job and planning a round take about as long as this many sizes do.
_PER_JOB = 32


def prepare_kernel(settings: Settings, source_file: Path) -> Workload:
    """The arrays are written beside `source_file`."""
    given = _checked(settings)
    folders = [Path(folder).expanduser() for folder in given.get("include_dirs", ())]
    for folder in folders:
        if not folder.is_dir():
            raise ConfigError(f"kernel.include_dirs: {folder} is not a folder.")
    source = Source(Path(given["source"]).expanduser(), folders)
    write_text(source_file, source.text)
    arguments = Arguments(given["arguments"], settings.shapes, source_file.parent)
    kernel = Kernel(
        entry=given["entry"],
        arguments=arguments.listed,
        sizes=arguments.sizes,
        global_size=[str(extent) for extent in given["global_size"]],
        local_size=[int(size) for size in given.get("local_size", ())] or None,
        guards_bounds=given.get("guards_bounds", False),
        options=given.get("options", []),
        defines={name: _values(name, listed) for name, listed in given.get("defines", {}).items()},
        max_local_size=[int(size) for size in given.get("max_local_size", ())],
    )
    _check_launch(kernel)
    accuracy, details = settings.accuracy, asdict(kernel)
    # Which other values are on offer changes no trial, so a wider search reuses a narrower one.
    narrowed = {"defines": kernel.defines_of({}), "max_local_size": None, "guards_bounds": None}
    files = [one["file"] for one in given["arguments"] if "file" in one]
    return Workload(
        identity={
            "source": digest(list(source.files.values())),
            "kernel": details | narrowed,
            "timing": asdict(settings.timing),
            "accuracy": [accuracy.atol, accuracy.rtol],
        },
        files=[given["source"], *map(str, source.files), *files],
        algorithm=accuracy.algorithm,
        threshold=accuracy.threshold,
        details=details,
        per_job=_PER_JOB,
        one_process=True,
        own_check=True,
    )


def _checked(settings: Settings) -> Json:
    for key in _FOR_MODELS:
        if getattr(settings, key):
            raise ConfigError(f"backend: {settings.backend} takes a kernel, and no {key} key.")
    given: Json = settings.options["kernel"]
    if any(map(_BRINGS_IN_FILES.search, given.get("options", ()))):
        raise ConfigError(
            "kernel.options brings in headers, whose changes would go unnoticed. "
            "List their folders in kernel.include_dirs."
        )
    return given


def _values(name: str, listed: object) -> list[str]:
    values = listed if isinstance(listed, list) else [listed]
    texts = [str(int(value) if isinstance(value, bool) else value) for value in values]
    if len(set(texts)) < len(texts):
        raise ConfigError(f"kernel.defines.{name} lists a value twice.")
    return texts


def _check_launch(kernel: Kernel) -> None:
    if not any(argument.output for argument in kernel.arguments):
        raise ConfigError("No argument has `output: true`, so no size could be checked.")
    for name in sorted({*kernel.defines, *kernel.sizes} & set(LOCAL_NAMES)):
        raise ConfigError(f"kernel: the name {name} is taken by the local size.")
    for name in sorted(set(kernel.defines) & set(kernel.sizes)):
        raise ConfigError(f"kernel.defines.{name} has the name of a scalar or a dimension.")
    if kernel.local_size and len(kernel.local_size) != len(kernel.global_size):
        raise ConfigError("kernel.local_size needs as many axes as kernel.global_size.")
    if kernel.of_kind("local") and not kernel.local_size:
        raise ConfigError("An argument is in local memory, so kernel.local_size must be given.")
    for formula in [*kernel.extents, *(one.elements for one in kernel.of_kind("local"))]:
        for name in sorted(formula.names & set(kernel.defines)):
            if not all(map(is_whole, kernel.defines[name])):
                raise ConfigError(f"kernel.defines.{name} sets a size, so it takes whole numbers.")
    kernel.launch({})
