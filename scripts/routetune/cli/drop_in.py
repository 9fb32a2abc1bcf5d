"""`routetune trtexec`: trtexec's own tuning command, run through the workflow."""

import os
from collections.abc import Sequence
from pathlib import Path

from routetune.backends.trtexec.cache import Cache
from routetune.backends.trtexec.sources import Sources
from routetune.backends.trtexec.targets import check_unread, file_key, targets_of
from routetune.backends.trtexec.tuner import Tuner
from routetune.cli import workflow
from routetune.cli.preview import knob_database
from routetune.cli.sweep import Sweep
from routetune.errors import ConfigError
from routetune.execution.pools import local_gpus
from routetune.gpus import installed_gpus, visible_gpus
from routetune.report.console import say
from routetune.space.expression import parse_terms
from routetune.space.knobs import knobs_of
from routetune.space.space import Space


def run_trtexec(words: Sequence[str], arguments: Sequence[str]) -> int:
    tuner, begun = Tuner.of(words), None
    if tuner.program() is None:
        raise ConfigError(
            f"'{tuner.words[0]}' is not a program on the PATH. Put its path before the flags: "
            "routetune trtexec /usr/src/tensorrt/bin/trtexec --onnx=..."
        )
    if not tuner.tunes:
        os.execvp(tuner.words[0], tuner.words)
    if tuner.has("--continue"):
        begun = Cache.read(tuner.cache_to_continue())
        tuner = tuner.continued(begun.header)
    tuner.check()
    _choose_gpus(tuner.device())
    if tuner.has("--dryRun"):
        _dry_run(tuner)
        return 0
    tuner.child.check()
    _check_targets(tuner)
    sweep = Sweep(tuner, begun)
    if begun and (status := _take_in(tuner, sweep, arguments)):
        return status
    ending = workflow.run(
        tuner.config(), arguments, watch=lambda seen: sweep.write_cache(seen.study, seen.trials)
    )
    for seen in ending.studies:
        sweep.write_winner(seen.study)
        if tuner.has("--saveAllEngines") and seen.trials:
            sweep.write_all_engines(seen.study, seen.trials)
    return ending.status


def _take_in(tuner: Tuner, sweep: Sweep, arguments: Sequence[str]) -> int:
    """The rows belong to a study, which only the probe of a device can name."""
    ending = workflow.run(tuner.config(), [*arguments, "--until", "probe"], shown=False)
    for seen in () if ending.status else ending.studies:
        if taken := sweep.take_in(seen.study):
            say(f"routetune: {taken} routes are taken from {tuner.cache}.")
    return ending.status


def _choose_gpus(device: int | None) -> None:
    """There is one engine to save, so there can be one study only."""
    visible = visible_gpus(installed_gpus())
    if device is not None:
        if device < 0 or (visible and device >= len(visible)):
            raise ConfigError(f"--device={device} is not among the {len(visible)} visible GPU(s).")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible[device].id if visible else str(device)
        say(f"routetune: only one GPU is used. Remove --device={device} to use all.")
    elif visible and len(pools := local_gpus(visible, None, [])) > 1:
        raise ConfigError(
            f"The visible GPUs differ ({', '.join(pool.model for pool in pools)}), and an engine "
            "is for one model. Choose with CUDA_VISIBLE_DEVICES."
        )


def _check_targets(tuner: Tuner) -> None:
    """Now, and not after hours of builds."""
    targets = [*targets_of(tuner), *([("--tuningCacheFile", tuner.cache)] if tuner.cache else [])]
    routes = map(Path, tuner.values("--tuneBuildRouteFile"))
    check_unread(targets, [*Sources.of(tuner.child).files, *routes])
    for flag, path in targets:
        if flag not in ("--saveEngine", "--saveAllEngines", "--tuningCacheFile"):
            continue
        for other in (f for f, p in targets if f != flag and file_key(p) == file_key(path)):
            raise ConfigError(f"{flag} and {other} would both write {path}. Name another file.")
        target = Path(os.path.realpath(path))
        if os.path.lexists(target) and not target.is_file():
            raise ConfigError(f"{flag} names {path}, which is not a regular file.")
        if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
            raise ConfigError(f"{flag} names {path}, but its folder is missing or read-only.")


def _dry_run(tuner: Tuner) -> None:
    database = knob_database({"trtexec": tuner.child.words})
    space = Space(parse_terms(tuner.expression(), knobs_of(database)))
    total = space.count(tuner.search)
    print(f"--dryRun: {total} build routes would be tried:")
    for index in range(total):
        print(f"[{index}]:{space.route(tuner.search, index)}")
