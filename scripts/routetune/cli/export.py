"""`routetune export`: a study's engine as a model in a Triton Inference Server repository."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from routetune.backends.triton import PYTHON, Serving
from routetune.backends.triton.config import config_text
from routetune.errors import ConfigError, RoutetuneError
from routetune.report.console import say
from routetune.study.exportable import delivered, home_of
from routetune.written import Written

_VERSION, _CONFIG = "1", "config.pbtxt"
_WAYS = ("auto", "native", PYTHON)


def export(study: Path, repository: Path, name: str | None = None, via: str = "auto") -> None:
    if via not in _WAYS:
        raise ConfigError(f"--via is one of {', '.join(_WAYS)}, and not {via!r}.")
    home = home_of(study)
    name = home.name if name is None else name
    if not name.isprintable() or "/" in name or name[:1] in ("", "."):
        raise ConfigError(f"{name!r} cannot be the name of a model's folder. Change --name.")
    if (folder := repository / name).resolve().is_relative_to(home.resolve()):
        raise ConfigError(f"{folder} is the study's own folder. Give --triton another.")
    try:
        backend, engine = delivered(home, (folder / _VERSION).absolute())
    except ImportError as error:
        raise RoutetuneError(f"The study's back end cannot be imported: {error}.") from error
    write_model(folder, backend.for_triton(engine), via)


def write_model(folder: Path, servings: Sequence[Serving], via: str = "auto") -> None:
    serving, reasons = _choose(servings, via)
    _write(folder, serving, config_text(folder.name, serving))
    say(f"Wrote {folder}, for Triton's {serving.backend} back end.")
    batching = serving.batching
    if batching.most:
        merged = "Requests are merged" if batching.merges else "Requests are not merged"
        batch = f"max_batch_size is {batching.most}. {merged}"
    else:
        batch = "max_batch_size is 0"
    others = [p.name for p in folder.iterdir() if p.name.isdecimal() and int(p.name) > 1]
    warnings = [f"{risk} Serve it only on the processor that tuned it." for risk in serving.risks]
    warnings += [f"Triton will serve your version {max(others, key=int)}."] if others else []
    command = ["tritonserver", f"--model-repository={folder.absolute().parent}", *serving.flags]
    for label, lines in {
        "because": reasons,
        "batching": [batch + f", since {batching.why_not}" * bool(batching.why_not) + "."],
        "note": serving.notes,
        "warning": warnings,
        "serve": [shlex.join(command)],
    }.items():
        for line in lines:
            say(f"  {label:<9} {line}")


def _choose(servings: Sequence[Serving], via: str) -> tuple[Serving, list[str]]:
    """The first that is right on any machine, or else here, and why those before it are not."""
    asked = [one for one in servings if via == "auto" or (one.backend == PYTHON) == (via == PYTHON)]
    if not asked:
        offered = " or ".join(one.backend for one in servings)
        raise ConfigError(f"Only Triton's {offered} back end serves this engine. Leave out --via.")
    if not (sound := [one for one in asked if not one.faults]):
        remedy = " Leave out --via." * any(not one.faults for one in servings)
        why = (
            f"Triton's {o.backend} back end would fail or be wrong. {o.faults[0]}" for o in asked
        )
        raise ConfigError(" ".join(why) + remedy)
    chosen = min(sound, key=lambda one: bool(one.risks))
    return chosen, [
        f"Triton's {one.backend} back end {'would' if one.faults else 'could'} be wrong. {why}"
        for one in asked[: asked.index(chosen)]
        for why in one.faults or one.risks
    ]


def _write(folder: Path, serving: Serving, config: str) -> None:
    """The config comes last, so that it is there only while all its files are."""
    written = Written(folder, recognised=lambda _: {})
    with TemporaryDirectory() as scratch:
        (draft := Path(scratch) / _CONFIG).write_text(config, encoding="ascii")
        draft.chmod(0o644)  # a server often runs as another user
        files = {f"{_VERSION}/{name}": path for name, path in serving.files.items()}
        written.replace(files | {_CONFIG: draft}, stale=written.names(_VERSION))
