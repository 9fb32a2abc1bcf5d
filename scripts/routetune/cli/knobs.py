"""`routetune knobs`: a knob database, or some of it."""

import json
import shutil
import sys
import textwrap
from pathlib import Path

from routetune import axes
from routetune.cli.preview import knob_database
from routetune.errors import ConfigError, nearest
from routetune.files import Json, read_user_text
from routetune.space.knobs import Knob, KnobDatabase, Knobs, every_value, knobs_of, read_database
from routetune.study.apart import probed

_WHEN = {
    "safe": "by default",
    "lossy": "by default only with real inputs and a threshold, since it trades accuracy",
    "unsafe": "only if the routes name it, since it may change what the model computes",
}


def database_of(config: Json, with_workload: bool) -> KnobDatabase:
    if with_workload:
        with probed(axes.studies(config)[0]) as study:
            return study.probed.knobs
    if config["knob_file"]:
        return read_database(read_user_text(Path(config["knob_file"])))
    return knob_database({"backend": config["backend"]})


def show_knobs(database: KnobDatabase, name: str | None, as_json: bool) -> None:
    knobs = knobs_of(database)
    if not knobs:
        raise ConfigError("This back end's knobs follow from its workload. Add --model CONFIG.")
    chosen = list(knobs.values()) if name is None else _matching(name, knobs)
    if as_json:
        names = {knob.name for knob in chosen}
        entries = [entry for entry in database["tuner_options"] if entry["option"] in names]
        print(json.dumps(database | {"tuner_options": entries}, indent=2))
    elif len(chosen) == 1:
        _describe(chosen[0])
    else:
        _tabulate(chosen)


def _matching(name: str, knobs: Knobs) -> list[Knob]:
    if exact := knobs.get(f"-{name.lstrip('-')}"):
        return [exact]
    found = [k for k in knobs.values() if name.casefold() in f"{k.name} {k.help}".casefold()]
    if not found:
        raise ConfigError(f"No knob has '{name}' in its name or its help. {nearest(name, knobs)}")
    return found


def _describe(knob: Knob) -> None:
    tried = _WHEN[knob.risk] if _may_be_swept(knob) else "only if the routes name it"
    print(knob.name)
    facts = {"values": _values(knob), "default": knob.default, "tried": tried, "help": knob.help}
    for key, text in facts.items():
        print(textwrap.fill(text, 100, initial_indent=f"  {key:<9}", subsequent_indent=" " * 11))


def _tabulate(knobs: list[Knob]) -> None:
    rows = [("KNOB", "DEFAULT", "VALUES", "TRIED", "HELP")]
    for knob in knobs:
        tried = {"safe": "yes", "lossy": "lossy"}.get(knob.risk) if _may_be_swept(knob) else None
        rows.append((knob.name, knob.default, _values(knob), tried or "if named", knob.help))
    widths = [min(max(map(len, column)), 48) for column in zip(*rows, strict=True)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    for *cells, text in rows:
        start = "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=False))
        line = f"{start}  {' '.join(text.split())}"
        print(line[: room and max(room, len(start))].rstrip())


def _may_be_swept(knob: Knob) -> bool:
    return knob.swept and bool(every_value([knob]))


def _values(knob: Knob) -> str:
    return "|".join(knob.values) if knob.values else "int" if knob.integer else "text"
