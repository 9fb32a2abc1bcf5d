"""Runs the workflow in a child process, and follows it."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from routetune.cli.display import Display
from routetune.cli.process import Child, started
from routetune.cli.progress import Progress, Studies
from routetune.cli.shapes import as_option
from routetune.errors import ConfigError, KilledError
from routetune.files import Json
from routetune.flow.failure import record_failure
from routetune.report.console import say
from routetune.schemas import FLOW
from routetune.study.folders import Results
from routetune.study.results import GATHERED_NAMES, gathered_files

_PROFILES = FLOW / "profiles"
_REFUSED = {
    r"--configfiles?": "Name the file before --",
    r"-d|--directory": "Change to that directory first",
    r"-s|--snakefile": "The command runs routetune's own",
}
# With these, what Snakemake prints is the point.
_INQUIRIES = (
    r"-[nphvlSD]+|--(dry-?run|(d3)?dag|(rule|file)graph|lint|report|list.*|help|version|verbose"
    r"|(detailed-)?summary|printshellcmds)"
)
_ELSEWHERE = r"--profile|--executor|-e"
# Left out, with the indented lines below them. Snakemake's usage alone is a hundred lines.
_CHATTER = re.compile(r"usage: |Using .*for setting default|Traceback|During handling")
_BAD_OPTION = re.compile(r"^(ValueError|__main__.py: error): ")
_INTERRUPTED = re.compile("KeyboardInterrupt")  # of a process that was starting up


@dataclass(frozen=True)
class Ending:
    status: int
    studies: list[Progress]  # none where Snakemake started no run
    unshown: Sequence[str] = ()  # the lines that were kept from the console until a failure


def arguments_for(gpus: int | None, cores: int | None, profile: str | None) -> list[str]:
    if profile == "slurm" and not Path(profile).is_dir():
        profile = str(_PROFILES / profile)
    options = {"--resources": gpus and f"gpu={gpus}", "--cores": cores, "--profile": profile}
    return [f"{name}={value}" for name, value in options.items() if value]


def run(
    config: Json,
    arguments: Sequence[str],
    verbose: bool = False,
    shown: bool = True,
    watch: Callable[[Progress], None] = lambda _: None,
) -> Ending:
    """`watch` is called at a study's every step. Unless `shown`, only a failure is reported."""
    for flags, remedy in _REFUSED.items():
        if flag := _find(flags, arguments):
            raise ConfigError(f"{flag} cannot be handed to Snakemake. {remedy}.")
    gathered_files(Results()).check(
        GATHERED_NAMES
    )  # the workflow would too, but only after its probe
    studies = Studies(watch)
    # A cluster's jobs read the config too, so it is in the working directory.
    Path(".snakemake").mkdir(exist_ok=True)
    with NamedTemporaryFile("w", dir=".snakemake", suffix=".json") as file:
        json.dump(config, file, default=str, skipkeys=True)
        file.flush()
        plain = verbose or bool(_find(_INQUIRIES, arguments))
        logger = [] if plain else ["--logger", "routetune"]
        with started([*logger, *_arguments(file.name, arguments)], captured=not plain) as child:
            hidden = _follow(child, studies, shown)
        studies.look()
        status = 130 if child.stopped else int(child.returncode != 0)
        for line in hidden if status else ():
            say(line)
        if status == 1 and not plain:
            _explain(studies.found, child.returncode)
    if child.stopped:
        say("routetune: stopped. Finished builds are kept, so run it again to carry on.")
    return Ending(status, studies.found, hidden)


def note_refusal(words: Sequence[str], error: Exception) -> None:
    """Of a command that was to run the workflow, and failed before that could say so itself."""
    if not _find(f"{_INQUIRIES}|--dryRun", [word for word in words if word != "--verbose"]):
        record_failure(Results(), str(error))


def _find(flags: str, arguments: Sequence[str]) -> str | None:
    names = (word.partition("=")[0] for word in arguments)
    return next((name for name in names if re.fullmatch(flags, name)), None)


def _arguments(configfile: str, given: Sequence[str]) -> list[str]:
    """The user's come last, and so override ours."""
    # On a cluster, --cores would cap the cores of all jobs together.
    cores = [] if _find(_ELSEWHERE, given) else ["--cores", "all"]
    ours = ["--configfile", configfile, *cores, "--snakefile", str(FLOW / "Snakefile")]
    slurm = "profiles/slurm"  # as the docs name it, from a checkout
    if not Path(slurm).exists():
        given = [str(FLOW / slurm) if word == slurm else word for word in given]
    return [*ours, "--workflow-profile", str(_PROFILES / "default"), *given]


def _follow(child: Child, studies: Studies, shown: bool) -> list[str]:
    """Gives the lines that it has not shown."""
    hidden: list[str] = []
    muted = False
    with Display(redraws=child.stderr is not None) as display:
        for line in child.lines():
            if line is None:
                studies.look()
                display.show(studies.found)
                continue
            noise = _CHATTER.match(line) or (child.stopped and _INTERRUPTED.match(line))
            if not (muted := bool(noise) or (muted and line[:1] in ("", " "))):
                muted = bool(_BAD_OPTION.match(line))
                line = _BAD_OPTION.sub("routetune: Snakemake cannot read its options: ", line)
                (display.print if shown else hidden.append)(line)
    return hidden


def _explain(studies: Sequence[Progress], status: int) -> None:
    """The errors themselves are on the screen by now."""
    errors = [error for one in studies if (error := one.study.folder.failure())]
    for option in dict.fromkeys(filter(None, map(as_option, errors))):
        say(f"or this option:\n    {option}")
    if status < 0:
        say(f"routetune: Snakemake was {KilledError(-status)}.")
