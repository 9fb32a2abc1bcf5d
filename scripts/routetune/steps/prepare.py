"""Reads and checks the model and its inputs. It needs no device."""

from dataclasses import asdict
from pathlib import Path

from routetune.backends import backend_class
from routetune.files import file_stamp, read_user_text, write_json
from routetune.jobs.run import Run


def main(run: Run) -> None:
    settings = run.settings
    named = {"expression": settings.route_file, "knobs": settings.knob_file}
    paths = {key: Path(path).expanduser() for key, path in named.items() if path is not None}
    texts = {"expression": settings.routes} | {k: read_user_text(p) for k, p in paths.items()}
    run.scratch.mkdir(exist_ok=True)
    backend = backend_class(settings.backend)(settings, run.scratch)
    workload = backend.prepare()
    files = [*(Path(path).expanduser() for path in workload.files), *paths.values()]
    stamps = {str(path): file_stamp(path) for path in files}
    write_json(
        run.folder / "workload.json",
        texts
        | {"workload": asdict(workload), "stamps": stamps, "engine_file": backend.engine_file},
    )
